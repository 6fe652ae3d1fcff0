CREATE TABLE compactx_defaults (visible_history BOOLEAN NOT NULL);
INSERT INTO compactx_defaults VALUES (FALSE);

-- Whoever changes a session locks its row first.
CREATE TABLE compactx_sessions (
    key             BYTEA PRIMARY KEY, -- a digest of the name
    name            BYTEA NOT NULL,
    format          TEXT NOT NULL,
    visible_history BOOLEAN NOT NULL,
    provider        BYTEA NOT NULL,
    model           BYTEA NOT NULL,
    effort          BYTEA NOT NULL,
    window_tokens   BIGINT NOT NULL,
    seq             BIGINT NOT NULL DEFAULT 0, -- counts its entries and changes
    messages        BIGINT NOT NULL DEFAULT 0, -- that are visible
    tokens          BIGINT NOT NULL DEFAULT 0  -- of all that is visible
);

-- An entry is added, is shadowed at most once, and is otherwise never changed.
CREATE TABLE compactx_entries (
    session  BYTEA NOT NULL,
    seq      BIGINT NOT NULL,
    kind     TEXT NOT NULL,
    place    BIGINT NOT NULL, -- orders the history; a stand-in takes the place of its original
    tokens   BIGINT NOT NULL,
    shadowed BIGINT,          -- the seq of the change that hid it
    reason   TEXT,
    body     BYTEA NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE INDEX compactx_entries_visible ON compactx_entries (session, kind, place) WHERE shadowed IS NULL;

CREATE TABLE compactx_compactions (
    session  BYTEA NOT NULL,
    txn      BYTEA NOT NULL,
    seq      BIGINT NOT NULL, -- of the change, and of its checkpoint
    messages BIGINT NOT NULL, -- that it replaced
    tokens   BIGINT NOT NULL,
    undone   BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (session, txn)
);
