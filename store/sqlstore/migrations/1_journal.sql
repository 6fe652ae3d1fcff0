-- A claim is the right to one thing, such as a source's chain of markers. It is
-- held while its owner is alive, and each new owner raises the epoch.
CREATE TABLE compactx_claims (
    key      BYTEA PRIMARY KEY, -- a digest, as a name may be too long to index
    name     BYTEA NOT NULL,
    epoch    BIGINT NOT NULL,
    owner    BYTEA NOT NULL,
    seq      BIGINT NOT NULL DEFAULT 0, -- of the chain's last marker
    unclosed BIGINT                     -- that marker's id, unless it closed its transaction
);
CREATE INDEX compactx_claims_unclosed ON compactx_claims (unclosed) WHERE unclosed IS NOT NULL;

-- When each owner's lease runs out, in milliseconds on the database's clock.
-- SQLite uses lock files instead.
CREATE TABLE compactx_owners (
    id      BYTEA PRIMARY KEY,
    expires BIGINT NOT NULL
);

CREATE TABLE compactx_markers (
    id     {{serial}},
    chain  BYTEA NOT NULL, -- the key of the source's claim
    txn    BYTEA NOT NULL,
    family BYTEA,
    ends   BOOLEAN NOT NULL, -- it opens or closes its transaction
    source BYTEA,            -- only where it is not UTF-8, and so body cannot hold it
    body   BYTEA NOT NULL
);
CREATE INDEX compactx_markers_chain ON compactx_markers (chain, id);
CREATE INDEX compactx_markers_txn ON compactx_markers (txn, id);
CREATE INDEX compactx_markers_family ON compactx_markers (family, id) WHERE family IS NOT NULL;

CREATE TABLE compactx_texts (
    marker  BIGINT PRIMARY KEY,
    chain   BYTEA NOT NULL,
    written BIGINT NOT NULL,  -- Unix nanoseconds
    decides BOOLEAN NOT NULL, -- it is a checkpoint
    body    BYTEA NOT NULL
);
