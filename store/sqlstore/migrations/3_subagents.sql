CREATE TABLE compactx_children (
    id        {{serial}},
    session   BYTEA NOT NULL UNIQUE,
    parent    BYTEA NOT NULL,
    inherited BIGINT NOT NULL -- the seq at which its own entries start
);
CREATE INDEX compactx_children_parent ON compactx_children (parent, id);

-- Input that was accepted. It leaves only by entering its session's history.
CREATE TABLE compactx_inbox (
    id        {{serial}},
    session   BYTEA NOT NULL,
    input     BYTEA NOT NULL,
    next_step BOOLEAN NOT NULL,
    body      BYTEA, -- null once it is delivered
    UNIQUE (session, input)
);
CREATE INDEX compactx_inbox_pending ON compactx_inbox (session, next_step, id) WHERE body IS NOT NULL;
