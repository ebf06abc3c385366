import { once } from 'node:events';
import { request as overHttp, type IncomingMessage } from 'node:http';
import { request as overHttps } from 'node:https';
import { text } from 'node:stream/consumers';
import { errnoOf } from '../base/files.ts';
import { messageOf, Problem } from '../base/problem.ts';
import type { Ask, Sample } from './prometheus/queries.ts';
import { clip } from '../base/text.ts';
import { deadlineOf } from './deadline.ts';

const DEFAULT_TIMEOUT_S = 30;
const MAX_CAUSE = 300;

interface Answer {
  readonly error?: string;
  readonly warnings?: string[];
  readonly data?: { readonly result?: { metric: Sample['labels']; value: [number, string] }[] };
}

/** The questions of one command share a deadline, and the first failure ends them all. */
export class PrometheusClient {
  /** The address without its password. */
  readonly name: string;
  readonly #endpoint: URL;
  readonly #deadline = deadlineOf(DEFAULT_TIMEOUT_S);
  readonly #failed = new AbortController();

  constructor(address: string) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) {
      throw new Problem('bad-request', "give Prometheus's URL, such as http://prometheus:9090");
    }
    const prefix = url.pathname.replace(/\/+$/, '');
    this.name = url.origin + prefix;
    url.pathname = `${prefix}/api/v1/query`;
    this.#endpoint = url;
    this.#deadline.signal.addEventListener('abort', () => {
      this.#failed.abort();
    });
  }

  readonly ask: Ask = async (query, time) => {
    try {
      const { status, body } = await this.#post({ query, time: time.toFixed(3) });
      return this.#samplesIn(status, body);
    } catch (error) {
      this.#failed.abort();
      if (error instanceof Problem) throw error;
      throw this.#problem(
        this.#deadline.signal.aborted
          ? `gave no answer within ${this.#deadline.seconds} s. Try a shorter --since, or raise AFFINITY_TIMEOUT`
          : `cannot be reached (${errnoOf(error) ?? messageOf(error)})`,
      );
    }
  };

  async #post(form: Record<string, string>) {
    const request = this.#endpoint.protocol === 'https:' ? overHttps : overHttp;
    const call = request(this.#endpoint, {
      method: 'POST',
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      agent: false,
      signal: this.#failed.signal,
    });
    call.end(new URLSearchParams(form).toString());
    const [response] = (await once(call, 'response')) as [IncomingMessage];
    // From here on, the response tells of a failure.
    call.on('error', () => undefined);
    return { status: response.statusCode, body: await text(response) };
  }

  #samplesIn(status: number | undefined, body: string): Sample[] {
    const { error, warnings: [warning] = [], data } = parse(body) ?? {};
    if (error) throw this.#problem(`refused the query: ${clip(error, MAX_CAUSE)}`);
    // A store that could not read all its data says so only here, and its totals would be too low.
    if (warning) throw this.#problem(`gave only part of the answer: ${clip(warning, MAX_CAUSE)}`);
    if (status !== 200 || !Array.isArray(data?.result)) {
      throw this.#problem(`gave no result of a query (HTTP ${status ?? 0}). Is the URL right?`);
    }
    return data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  }

  #problem(what: string): Problem {
    return new Problem('prometheus-unreachable', `Prometheus at ${this.name} ${what}`);
  }
}

function parse(body: string): Answer | null {
  try {
    return JSON.parse(body) as Answer | null;
  } catch {
    return null;
  }
}
