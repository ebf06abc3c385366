import { once } from 'node:events';
import { request as overHttp, type IncomingMessage } from 'node:http';
import { request as overHttps } from 'node:https';
import { text } from 'node:stream/consumers';
import { errnoOf } from '../base/files.ts';
import { messageOf, Problem } from '../base/problem.ts';
import type { Ask, Sample } from './prometheus/queries.ts';
import { clip, quote } from '../base/text.ts';
import { deadlineOf } from './deadline.ts';

const DEFAULT_TIMEOUT_S = 30;
const MAX_CAUSE = 300;
const UNTRUSTED = /^(UNABLE_TO_(VERIFY|GET_ISSUER)|(DEPTH_ZERO_)?SELF_SIGNED)/;

export interface Access {
  readonly token: string | undefined;
  readonly tenant: string | undefined;
  /** Certificates to trust in place of the usual ones. */
  readonly authority: string | undefined;
}

interface Answer {
  readonly error?: unknown;
  readonly warnings?: string[];
  /** From a VictoriaMetrics cluster. */
  readonly isPartial?: boolean;
  readonly data?: { readonly result?: { metric: Sample['labels']; value: [number, string] }[] };
}

/** Each question has a deadline, and the first failure ends them all. */
export class PrometheusClient {
  /** The address without its password. */
  readonly name: string;
  readonly #endpoint: URL;
  readonly #access: Access;
  readonly #underWay = new Set<AbortController>();

  constructor(address: string, access: Access) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) {
      throw new Problem('bad-request', "give Prometheus's URL, such as http://prometheus:9090");
    }
    if (access.tenant !== undefined && !/^[!-~]+$/.test(access.tenant)) {
      throw new Problem('bad-request', `${quote(access.tenant)} is not a tenant's name`);
    }
    const prefix = url.pathname.replace(/\/+$/, '');
    this.name = url.origin + prefix;
    url.pathname = `${prefix}/api/v1/query`;
    this.#endpoint = url;
    this.#access = access;
  }

  readonly ask: Ask = async (query, time) => {
    const deadline = deadlineOf(DEFAULT_TIMEOUT_S);
    const call = new AbortController();
    const abort = () => {
      call.abort();
    };
    this.#underWay.add(call);
    deadline.signal.addEventListener('abort', abort);
    try {
      const { status, body } = await this.#post({ query, time: time.toFixed(3) }, call.signal);
      return this.#samplesIn(status, body);
    } catch (error) {
      for (const other of this.#underWay) other.abort();
      if (error instanceof Problem) throw error;
      throw this.#problem(
        deadline.signal.aborted
          ? `gave no answer within ${deadline.seconds} s. Try a shorter --since, or raise AFFINITY_TIMEOUT`
          : whyUnreachable(error),
      );
    } finally {
      this.#underWay.delete(call);
      deadline.signal.removeEventListener('abort', abort);
    }
  };

  async #post(form: Record<string, string>, signal: AbortSignal) {
    const { token, tenant, authority } = this.#access;
    const request = this.#endpoint.protocol === 'https:' ? overHttps : overHttp;
    const call = request(this.#endpoint, {
      method: 'POST',
      headers: {
        'content-type': 'application/x-www-form-urlencoded',
        ...(token !== undefined && { authorization: `Bearer ${token}` }),
        ...(tenant !== undefined && { 'x-scope-orgid': tenant }),
      },
      ca: authority,
      agent: false,
      signal,
    });
    call.end(new URLSearchParams(form).toString());
    const [response] = (await once(call, 'response')) as [IncomingMessage];
    // From here on, the response tells of a failure.
    call.on('error', () => undefined);
    return { status: response.statusCode ?? 0, body: await text(response) };
  }

  #samplesIn(status: number, body: string): Sample[] {
    // The body of such a refusal is not shown, since it may repeat what we sent.
    if (status === 401 || status === 403) {
      throw this.#problem(
        `gave no result of a query (HTTP ${status}). Give a token or a tenant that it accepts, with --token-file or --tenant`,
      );
    }
    const { error, warnings: [warning] = [], isPartial, data } = parse(body) ?? {};
    if (typeof error === 'string' && error !== '') {
      throw this.#problem(`refused the query: ${clip(error, MAX_CAUSE)}`);
    }
    // A store that could not read all its data says so only here, and its totals would be too low.
    if (warning ?? isPartial) {
      const why = clip(warning ?? 'some of its storage is away', MAX_CAUSE);
      throw this.#problem(`gave only part of the answer: ${why}`);
    }
    if (status !== 200 || !Array.isArray(data?.result)) {
      throw this.#problem(`gave no result of a query (HTTP ${status}). Is the URL right?`);
    }
    return data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  }

  #problem(what: string): Problem {
    return new Problem('prometheus-unreachable', `Prometheus at ${this.name} ${what}`);
  }
}

function whyUnreachable(error: unknown): string {
  const cause = errnoOf(error) ?? messageOf(error);
  return UNTRUSTED.test((error as NodeJS.ErrnoException).code ?? '')
    ? `is not trusted (${cause}). Give its authority's certificate with --ca-file`
    : `cannot be reached (${cause})`;
}

function parse(body: string): Answer | null {
  try {
    return JSON.parse(body) as Answer | null;
  } catch {
    return null;
  }
}
