/** A source or a destination of a transport problem. */
export interface Depot {
  /** How many units must pass through it. */
  readonly least: number;
  /** The cost of each further unit that may, in rising order. */
  readonly optional: readonly number[];
}

/** Dearer than any route, and still exact in a double when a few are added. */
const OPTIONAL = 2 ** 48;

interface Arc {
  readonly to: Vertex;
  readonly cost: number;
  room: number;
  back?: Arc;
}

interface Vertex {
  readonly arcs: Arc[];
  distance: number;
  visited: boolean;
  queued: boolean;
}

/**
 * Sends `total` units from rows to columns at the least cost, by successive shortest paths, and
 * gives the amount for each row and column. Costs are whole numbers below 2^44.
 */
export function transport(
  rows: readonly Depot[],
  columns: readonly Depot[],
  costOf: (row: number, column: number) => number,
  total: number,
): number[][] {
  const [source, sink] = [vertex(), vertex()];
  const froms = rows.map((depot) => withDepot(depot, (end) => [source, end]));
  const tos = columns.map((depot) => withDepot(depot, (end) => [end, sink]));
  const routes = froms.map((from, row) =>
    tos.map((to, column) => connect(from, to, total, costOf(row, column))),
  );
  const vertices = [source, sink, ...froms, ...tos];
  for (let left = total; left > 0;) {
    measure(vertices, source);
    const sent = push(source, sink, left);
    if (sent === 0) throw new RangeError('the depots cannot carry that much');
    left -= sent;
  }
  return routes.map((arcs) => arcs.map((arc) => total - arc.room));
}

function vertex(): Vertex {
  return { arcs: [], distance: 0, visited: false, queued: false };
}

function withDepot({ least, optional }: Depot, ends: (own: Vertex) => [Vertex, Vertex]): Vertex {
  const own = vertex();
  connect(...ends(own), least, 0);
  let last: Arc | undefined;
  for (const cost of optional) {
    if (last?.cost === OPTIONAL + cost) last.room++;
    else last = connect(...ends(own), 1, OPTIONAL + cost);
  }
  return own;
}

function connect(from: Vertex, to: Vertex, room: number, cost: number): Arc {
  const back: Arc = { to: from, cost: -cost, room: 0 };
  const arc: Arc = { to, cost, room, back };
  back.back = arc;
  from.arcs.push(arc);
  to.arcs.push(back);
  return arc;
}

/** The distances from the source, by Bellman and Ford, as taking a unit back has a negative cost. */
function measure(vertices: readonly Vertex[], source: Vertex): void {
  for (const each of vertices) {
    each.distance = each === source ? 0 : Infinity;
    each.visited = false;
  }
  const queue = [source];
  for (const from of queue) {
    from.queued = false;
    for (const { to, room, cost } of from.arcs) {
      if (room === 0 || from.distance + cost >= to.distance) continue;
      to.distance = from.distance + cost;
      if (!to.queued) queue.push(to);
      to.queued = true;
    }
  }
}

/** Sends up to `limit` units along shortest paths, and says how many went. */
function push(from: Vertex, sink: Vertex, limit: number): number {
  if (from === sink) return limit;
  from.visited = true;
  let sent = 0;
  for (const arc of from.arcs) {
    if (sent === limit) break;
    if (arc.room === 0 || arc.to.visited || from.distance + arc.cost !== arc.to.distance) continue;
    const amount = push(arc.to, sink, Math.min(limit - sent, arc.room));
    arc.room -= amount;
    if (arc.back) arc.back.room += amount;
    sent += amount;
  }
  // One that took all it was offered may take more.
  from.visited = sent < limit;
  return sent;
}
