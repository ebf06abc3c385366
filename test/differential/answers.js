// What a release of Slurm answered, by a digest of each question. The questions are drawn from seeds.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The releases in the lab, with their patch levels. */
export const RECORDED = { 22.05: '22.05.8', 24.11: '24.11.5', 26.05: '26.05.5' };

export const digestOf = (question) =>
  createHash('sha256').update(JSON.stringify(question)).digest('base64url').slice(0, 10);

export class Answers {
  #known = new Map();

  /** Without a name, it starts empty and is never saved. */
  constructor(name, release) {
    this.file = name && join(import.meta.dirname, 'answers', `${name}-${release}.jsonl`);
    const text = this.file && existsSync(this.file) ? readFileSync(this.file, 'utf8') : '';
    this.#known = new Map((text.match(/.+/g) ?? []).map((line) => JSON.parse(line)));
  }

  to(question) {
    const answer = this.#known.get(digestOf(question));
    if (answer !== undefined) return answer;
    throw new Error(`Slurm has not been asked this; record it anew: ${JSON.stringify(question)}`);
  }

  /** Asks what is not known yet, in batches, and forgets the answers to any other question. */
  async learn(questions, ask, batchSize) {
    const wanted = new Map(questions.map((question) => [digestOf(question), question]));
    const open = [...wanted].filter(([digest]) => !this.#known.has(digest));
    while (open.length > 0) {
      const batch = open.splice(0, batchSize);
      const answers = await ask(batch.map(([, question]) => question));
      batch.forEach(([digest], index) => this.#known.set(digest, answers[index]));
      this.#save([...this.#known.keys()]);
    }
    this.#save([...wanted.keys()]);
  }

  #save(digests) {
    const lines = digests.map((digest) => `${JSON.stringify([digest, this.#known.get(digest)])}\n`);
    if (this.file) writeFileSync(this.file, lines.join(''));
  }
}
