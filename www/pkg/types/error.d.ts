/**
 * @typedef {"Refused" | "Setup" | "Mismatch" | "Deadline" | "Unexpected" | "RankLost" | "RankFailed"
 *   | "ClosedEarly" | "LinkLost" | "HubLost" | "Dropped" | "TooFew" | "Closed"} ErrorKind
 */
export type ErrorKind = "Refused" | "Setup" | "Mismatch" | "Deadline" | "Unexpected" | "RankLost" | "RankFailed" | "ClosedEarly" | "LinkLost" | "HubLost" | "Dropped" | "TooFew" | "Closed";
/** Why a call failed. */
export declare class WebcclError extends Error {
    /** @readonly */
    readonly kind: ErrorKind;
    /**
     * The rank that was lost, failed, closed early, or was the first of the late ones.
     * @readonly
     */
    readonly rank: number | undefined;
    /**
     * @param {ErrorKind} kind
     * @param {string} message
     * @param {number} [rank]
     */
    constructor(kind: ErrorKind, message: string, rank?: number);
}
