import { cyclic, groupBy } from '../../base/collections.ts';
import { markup, type Markup } from './markup.ts';
import type { Block, DrawnCore, Picture } from './picture.ts';

const WIDTH = 1120;
const GAP = 10;
const LINE = 18;
/** Wide enough for a caption such as 100-101. */
const CELL = { width: 41, height: 18 };
const CORES_PER_ROW = 24;
/** Of the 12-pixel monospace text, rounded up. */
const CHARACTER = 7.4;

const FILLS = [
  '#8ecae6',
  '#ffb703',
  '#90d4a0',
  '#f4a3c0',
  '#c3b1e1',
  '#f4a261',
  '#7fd8d2',
  '#d4d97a',
];
const SHARED_FILL = '#ff6b6b';

/** Something drawn at the origin, to be moved into place. */
interface Box {
  readonly width: number;
  readonly height: number;
  readonly content: Markup;
}

export function fillOf(holder: number): string {
  return cyclic(FILLS, holder);
}

/** A box for each NUMA node, a column for each core, a cell for each thread. */
export function drawSvg(picture: Picture): Markup {
  const room = WIDTH - 2 * GAP;
  const groups = [...groupBy(picture.blocks, (block) => block.group)].map(([title, blocks]) =>
    drawGroup(title, blocks, picture, room),
  );
  const key = "Cells show machine CPU ids; under each core are Slurm's abstract ids.";
  const legend = picture.holders.map(({ label }, index) => chip(label, fillOf(index)));
  const page = column([
    ...[...picture.summary, key].map((line) => text(line)),
    ...(legend.length === 0 ? [] : [flow(legend, room, GAP / 2)]),
    flow(groups, room, GAP),
    ...picture.notes.map((line) => text(line)),
  ]);
  const [width, height] = [Math.ceil(page.width + 2 * GAP), page.height + 2 * GAP];
  return markup`<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img" font-family="monospace" font-size="12" fill="#1b1f24">
<title>CPUs and devices of the node</title><rect width="100%" height="100%" fill="#fff"/>
${moved(page, GAP, GAP)}
</svg>`;
}

function drawGroup(title: string, blocks: readonly Block[], picture: Picture, room: number): Box {
  const inner = room - 2 * GAP;
  const caches = flow(
    blocks.map((block) => drawBlock(block, picture)),
    inner,
    GAP,
  );
  const devices = blocks.flatMap((block) => block.devices).map((label) => chip(label, '#e4e9f0'));
  const body = column([
    text(title, 'bold'),
    caches,
    ...(devices.length === 0 ? [] : [flow(devices, caches.width, GAP / 2)]),
  ]);
  const [width, height] = [body.width + 2 * GAP, body.height + 2 * GAP];
  const frame = markup`<rect width="${width}" height="${height}" rx="6" fill="#f6f8fa" stroke="#8c959f"/>`;
  return { width, height, content: markup`${frame}${moved(body, GAP, GAP)}\n` };
}

function drawBlock({ l3, cores }: Block, picture: Picture): Box {
  const boxes = cores.map((core) => drawCore(core, picture));
  const perRow = Math.ceil(cores.length / Math.ceil(cores.length / CORES_PER_ROW));
  const widest = Math.max(...boxes.map((box) => box.width));
  const rows = flow(
    boxes.map((box) => ({ ...box, width: widest })),
    Math.min(perRow * (widest + 2), WIDTH - 4 * GAP),
    2,
  );
  return l3 === undefined ? rows : column([text(`L3 ${l3}`), rows], 0);
}

function drawCore({ threads, abstract }: DrawnCore, { holders }: Picture): Box {
  const width = Math.max(CELL.width, abstract.length * 5.5 + 2);
  const cells = threads.map(({ cpu, holders: [first, ...more] }, row) => {
    const fill = more.length > 0 ? SHARED_FILL : first === undefined ? '#fff' : fillOf(first);
    const owners = [first ?? [], more].flat().map((index) => `, ${cyclic(holders, index).label}`);
    const y = row * CELL.height;
    return markup`<g><title>CPU ${cpu}${owners}</title><rect y="${y}" width="${width}" height="${CELL.height}" fill="${fill}" stroke="#8c959f"/><text x="${width / 2}" y="${y + 13}" text-anchor="middle">${cpu}</text></g>`;
  });
  const bottom = threads.length * CELL.height;
  const caption = markup`<text x="${width / 2}" y="${bottom + 11}" text-anchor="middle" font-size="9" fill="#57606a">${abstract || '-'}</text>`;
  return { width, height: bottom + 14, content: markup`${cells}${caption}` };
}

function text(words: string, weight = 'normal'): Box {
  const content = markup`<text y="13" font-weight="${weight}">${words}</text>`;
  return { width: words.length * CHARACTER, height: LINE, content };
}

function chip(words: string, fill: string): Box {
  const label = text(words);
  const width = label.width + GAP;
  const content = markup`<rect width="${width}" height="${LINE}" rx="4" fill="${fill}"/>${moved(label, GAP / 2, 0)}`;
  return { width, height: LINE, content };
}

function column(boxes: readonly Box[], gap = GAP / 2): Box {
  return flow(boxes, 0, gap);
}

/** Left to right, starting a new row where `room` is used up. */
function flow(boxes: readonly Box[], room: number, gap: number): Box {
  let [x, y, width, height] = [0, 0, 0, 0];
  const placed = boxes.map((box) => {
    if (x > 0 && x + box.width > room) [x, y] = [0, height + gap];
    const content = moved(box, x, y);
    width = Math.max(width, x + box.width);
    height = Math.max(height, y + box.height);
    x += box.width + gap;
    return content;
  });
  return { width, height, content: markup`${placed}` };
}

function moved({ content }: Box, x: number, y: number): Markup {
  return markup`<g transform="translate(${Math.round(x)} ${Math.round(y)})">${content}</g>`;
}
