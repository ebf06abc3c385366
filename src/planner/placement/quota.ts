import { cyclic, sum } from '../../base/collections.ts';

/** Some of a step's pieces, and how many tasks would like to be among them. */
export interface Claim {
  readonly pieces: number;
  readonly demand: number;
}

/** The shares that are still to be cut: `small` of `size` pieces, and `large` of one more. */
export class Quota {
  constructor(
    readonly size: number,
    private small: number,
    private large: number,
  ) {}

  /** The sizes that the next share may have. The first keeps the two kinds in proportion. */
  get sizes(): number[] {
    const { size, small, large } = this;
    if (large === 0) return small > 0 ? [size] : [];
    if (small === 0) return [size + 1];
    return large > small ? [size + 1, size] : [size, size + 1];
  }

  /** Books one share as cut, or with a `count` of -1 as undone. */
  spend(size: number, count = 1): void {
    if (size === this.size) this.small -= count;
    else this.large -= count;
  }

  /** Hands over a quota that uses up its pieces exactly to as many of the claims as can have one. */
  split<T extends Claim>(claims: readonly T[]): Map<T, Quota> {
    const { size } = this;
    const bids = claims
      .map((claim) => ({
        claim,
        shares: Math.ceil(claim.pieces / (size + 1)),
        most: Math.floor(claim.pieces / size),
      }))
      .filter(({ shares, most }) => shares <= most);
    for (; bids.length > 0; bids.pop()) {
      const pieces = sum(bids.map(({ claim }) => claim.pieces));
      const fewest = sum(bids.map((bid) => bid.shares));
      const least = Math.max(fewest, Math.ceil((pieces - this.large) / size));
      const most = Math.min(
        sum(bids.map((bid) => bid.most)),
        Math.floor((pieces + this.small) / (size + 1)),
      );
      if (least > most) continue;
      const demand = Math.round(sum(bids.map(({ claim }) => claim.demand)));
      const shortfall = (bid: (typeof bids)[number]) =>
        bid.shares < bid.most ? bid.claim.demand - bid.shares : -Infinity;
      for (let more = Math.min(Math.max(demand, least), most) - fewest; more > 0; more--) {
        bids.reduce((a, b) => (shortfall(b) > shortfall(a) ? b : a), cyclic(bids, 0)).shares++;
      }
      break;
    }
    return new Map(bids.map(({ claim, shares }) => [claim, this.#handOver(shares, claim.pieces)]));
  }

  #handOver(shares: number, pieces: number): Quota {
    const large = pieces - shares * this.size;
    this.small -= shares - large;
    this.large -= large;
    return new Quota(this.size, shares - large, large);
  }
}
