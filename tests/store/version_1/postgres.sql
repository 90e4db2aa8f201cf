CREATE TABLE batonpass_schema (
    version INTEGER NOT NULL
);
CREATE TABLE batonpass_blobs (
    key TEXT NOT NULL,
    size BIGINT NOT NULL,
    put_at DOUBLE PRECISION NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (key)
);
CREATE TABLE batonpass_conversations (
    id TEXT NOT NULL,
    length INTEGER NOT NULL,
    holder BYTEA,
    agent BYTEA,
    PRIMARY KEY (id)
);
CREATE TABLE batonpass_entries (
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    writer TEXT NOT NULL,
    number INTEGER NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (conversation, position),
    UNIQUE (conversation, writer, number)
);
CREATE TABLE batonpass_memories (
    serial BIGSERIAL NOT NULL,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    key_id BYTEA NOT NULL,
    text BYTEA NOT NULL,
    PRIMARY KEY (serial),
    UNIQUE (namespace, id)
);
CREATE INDEX batonpass_memories_by_key ON batonpass_memories (namespace, key_id);
CREATE TABLE batonpass_search (serial bigint PRIMARY KEY, tokens tsvector NOT NULL);
CREATE INDEX batonpass_search_tokens ON batonpass_search USING gin (tokens) WITH (fastupdate = off);
INSERT INTO batonpass_schema VALUES (1);
INSERT INTO batonpass_blobs VALUES ('sha256:3a6eb0790f39ac87c94f3856b2dd2c5d110e6811602261a9a923d3bb23adc8b7', 4, 1798200892.3880796, '\x010699b28c5f77dca180d8a999c4abb9671c6b626141f810472107d9d8d86b7b5703ffbac323303293');
INSERT INTO batonpass_conversations VALUES ('c687c7d00577fbdc0b85028d3fa25243ea3db1aa00bd0e6d02d3f1f43dbaa8fe', 1, '\x010699b28c5f77dca1f3f62aea3b47e53535e91ace76309d195a4c70e7430b9408197b26ab5c66b1', '\x010699b28c5f77dca185bde0b3626588d5bff4b657a98adfb2d4db938dbf164af9238cfd238f084c5b0f0f');
INSERT INTO batonpass_entries VALUES ('c687c7d00577fbdc0b85028d3fa25243ea3db1aa00bd0e6d02d3f1f43dbaa8fe', 0, '0a7e2894f07557aec4faa10f21d287c0cae2c224ecf1028c083501ef0f8b207d', 0, '\x010699b28c5f77dca1b488d2d7576db3c88aac817dad25b6a527547b32da978d0eed6fc96eb7156f44b9');
INSERT INTO batonpass_memories (namespace, id, created_at, key_id, text) VALUES ('648fed66037f71c983a5ad1574a29e4b3b81bbb0bbda5280460a7fa6123ec077', 'e0040f1b6338', 1798200892.4088242, '\x0699b28c5f77dca1', '\x010699b28c5f77dca1729bc2c44546a56c8f51b13d928dffc8ddef1646765827249820352bfa14bd35f3d1952ea0918eae1399931d619f8167fbbf3b');
INSERT INTO batonpass_search VALUES (1, '''0774a76c426a75ea'' ''3c1a2fb40e830d5d'' ''638fa91c242c6afb'' ''87356f77a6d8623c'' ''dbf47e1c0468f3da'' ''fb594162a033a060'' ''ffbfd8d9a599330b''');
