CREATE TABLE batonpass_schema (
    version INTEGER NOT NULL
);
CREATE TABLE batonpass_blobs (
    "key" TEXT NOT NULL,
    size BIGINT NOT NULL,
    put_at DOUBLE NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY ("key")
);
CREATE TABLE batonpass_conversations (
    id TEXT NOT NULL,
    length INTEGER NOT NULL,
    holder BLOB,
    agent BLOB,
    PRIMARY KEY (id)
);
CREATE TABLE batonpass_entries (
    conversation TEXT NOT NULL,
    position INTEGER NOT NULL,
    writer TEXT NOT NULL,
    number INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (conversation, position),
    UNIQUE (conversation, writer, number)
);
CREATE TABLE batonpass_memories (
    serial INTEGER NOT NULL,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    created_at DOUBLE NOT NULL,
    key_id BLOB NOT NULL,
    text BLOB NOT NULL,
    PRIMARY KEY (serial),
    UNIQUE (namespace, id)
);
CREATE INDEX batonpass_memories_by_key ON batonpass_memories (namespace, key_id);
CREATE VIRTUAL TABLE batonpass_search USING fts5(tokens, detail=none);
INSERT INTO batonpass_schema VALUES (1);
INSERT INTO batonpass_blobs VALUES ('sha256:3a6eb0790f39ac87c94f3856b2dd2c5d110e6811602261a9a923d3bb23adc8b7', 4, 1798200890.969393, x'010699b28c5f77dca15b23fdc07c4fa83259519c9e39036c26960bc19cd7ffb00ca7872d513335485a');
INSERT INTO batonpass_conversations VALUES ('c687c7d00577fbdc0b85028d3fa25243ea3db1aa00bd0e6d02d3f1f43dbaa8fe', 1, x'010699b28c5f77dca130919a96d3454b8fb05d59a2837cae45193a1563a2ab57fb8387c7aa117471', x'010699b28c5f77dca1495d81602bd0e6631e8597ba2af23e67f668a3a914dda103b74ce801a59b5522f1ef');
INSERT INTO batonpass_entries VALUES ('c687c7d00577fbdc0b85028d3fa25243ea3db1aa00bd0e6d02d3f1f43dbaa8fe', 0, '0a7e2894f07557aec4faa10f21d287c0cae2c224ecf1028c083501ef0f8b207d', 0, x'010699b28c5f77dca14f8b1e12a1551bf026b80c2f788c1645cd4aee5724b05b533de6b27eb046f60ad4');
INSERT INTO batonpass_memories (namespace, id, created_at, key_id, text) VALUES ('648fed66037f71c983a5ad1574a29e4b3b81bbb0bbda5280460a7fa6123ec077', 'e0040f1b6338', 1798200890.990803, x'0699b28c5f77dca1', x'010699b28c5f77dca1ca0a12fb6c9c1125ff22d72ecb26bfb3f905ada53859cb32376b829d962767b7da681eaf7b2556b50a87d024d54c2fae3fc6e4');
INSERT INTO batonpass_search (rowid, tokens) VALUES (1, '0774a76c426a75ea 3c1a2fb40e830d5d 638fa91c242c6afb 87356f77a6d8623c dbf47e1c0468f3da fb594162a033a060 ffbfd8d9a599330b');
