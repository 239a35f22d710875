import { Group } from "./group.js";
import type { Buffer, Buffers, CallOptions, Op } from "./arguments.js";
import type { Member, Stats } from "./group.js";
/** @import { Buffer, Buffers, CallOptions, Op } from "./arguments.js" */
/** @import { Member, Stats } from "./group.js" */
/**
 * A group that goes on while members join, leave and fail. It takes one call at a time. Aborting a call takes
 * this rank out of the group.
 */
export declare class Elastic {
    #private;
    /**
     * The present membership, for ordinary calls. When one of those fails, go on to the next elastic call.
     * @returns {Group}
     */
    get group(): Group;
    get rank(): number;
    get size(): number;
    /** The all-reduces that the group has agreed on, counted on from its source's `steps`. */
    get steps(): number;
    /**
     * From now on, a member that keeps this one waiting for longer is dropped. `null` is no limit.
     * @param {number | null} milliseconds
     * @returns {void}
     */
    setDeadline(milliseconds: number | null): void;
    /**
     * Admits those who wait to join, and gives them the oldest member's `state`. The first time, the founders get
     * the source's. A list may mix types and devices.
     * @param {Buffer} state
     * @param {Pick<CallOptions, "signal">} [options]
     * @returns {Promise<{ newcomers: Member[] }>}
     */
    sync(state: Buffer, options?: Pick<CallOptions, "signal">): Promise<{
        newcomers: Member[];
    }>;
    /**
     * Combines all members' elements, or none. If members are lost on the way, it tries again with the rest.
     * @param {Buffers} buffers
     * @param {Op} [op]
     * @param {CallOptions} [options]
     * @returns {Promise<{ stats: Stats, contributors: Member[] }>}
     */
    allReduce(buffers: Buffers, op?: Op, options?: CallOptions): Promise<{
        stats: Stats;
        contributors: Member[];
    }>;
    /**
     * Leaves. The others go on without this rank.
     * @returns {Promise<void>}
     */
    close(): Promise<void>;
}
