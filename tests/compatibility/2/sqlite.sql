PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE profiles (id VARCHAR(200) PRIMARY KEY, v BIGINT, x VARCHAR(20), CONSTRAINT short CHECK (LENGTH(x) < 9));
INSERT INTO profiles VALUES('long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-',1,NULL);
INSERT INTO profiles VALUES('a',2,'é');
CREATE TABLE steps (id VARCHAR(9), v BIGINT);
INSERT INTO steps VALUES('a',1);
CREATE TABLE events (id VARCHAR(9), v BIGINT);
INSERT INTO events VALUES('a',1);
INSERT INTO events VALUES('a',3);
CREATE TABLE replica (id VARCHAR(9) PRIMARY KEY, v BIGINT);
INSERT INTO replica VALUES('a',2);
CREATE TABLE keylane_pipelines (
  name              TEXT NOT NULL PRIMARY KEY,
  epoch             BLOB NOT NULL,
  terms             TEXT NOT NULL,
  real_epoch        BLOB,
  min_writer        INTEGER NOT NULL DEFAULT 2,
  created_in_format INTEGER NOT NULL DEFAULT 1,
  binding           TEXT,
  rules_revision    INTEGER NOT NULL DEFAULT 0
);
INSERT INTO keylane_pipelines VALUES('latest',X'5a6ae01450276266666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}',X'5a6ae01450276266a6add031eec60cbe',2,2,'{"file":"latest.yaml","input":null,"tables":["profiles"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('sequence',X'6a6558f858f8418a666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"sequence","id":null}',X'6a6558f858f8418a25a95fb8104fe366',2,2,'{"file":"sequence.yaml","input":null,"tables":["steps"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('every',X'899829ac09a1ff81666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"every","id":null}',X'899829ac09a1ff8191fc3c8ca5ac10bb',2,2,'{"file":"every.yaml","input":null,"tables":["events"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('changes',X'364bd1e692b5457c666f726d61742032','{"key":["value.id"],"version":["source.position"],"mode":"latest","id":null}',X'364bd1e692b5457c8cc494fb6a57afa1',2,2,'{"file":"changes.yaml","input":null,"tables":["replica"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('calls',X'67d79e722b4c5597666f726d61742032','{"key":["value.id","value.kind"],"version":["value.at as timestamp"],"mode":"every","id":null}',X'67d79e722b4c559719ebba197af85366',2,2,'{"file":"calls.yaml","input":null,"tables":[],"endpoints":["127.0.0.1:19230 (URL digest 0a707f7e)"]}',0);
INSERT INTO keylane_pipelines VALUES('fenced',X'ab805d94704acfb3666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}',X'ab805d94704acfb3b04f84373085899e',2,2,'{"file":"fenced.yaml","input":null,"tables":[],"endpoints":["127.0.0.1:19230"]}',0);
CREATE TABLE keylane_resets (
  name      TEXT NOT NULL PRIMARY KEY,
  inherited BLOB
);
INSERT INTO keylane_resets VALUES('fenced',NULL);
CREATE TABLE keylane_seeds (
  name     TEXT NOT NULL PRIMARY KEY,
  source   TEXT NOT NULL,
  last_row TEXT NOT NULL
);
CREATE TABLE keylane_guard (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key)
) WITHOUT ROWID;
INSERT INTO keylane_guard VALUES(-8532023675180679295,X'61',X'6933',X'0ca55a09f8c54133a00000000000000002000001a2cc26e77cc85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_guard VALUES(-6088763804084416589,X'61',X'310663eda7b8a598cf4a98a40e41d19e007fd8203928ef463e290c20a40448e92550c40000000000000001000001a2cc26e77c34dc3375c83953a4333371f8cd503c85affacee1ac3400000c66656e6365642e6a736f6e6c6931fe6932',X'0ce9720be80915b29b0000000000000001000001a2cc331db0c71a716b0ed27b71585fb51f320867f9');
INSERT INTO keylane_guard VALUES(-6088763804084416589,X'62',X'300663eda7b17d90203161c955ba7470017bc822f6660ea058290ce9720be80915b29b0000000000000002000001a2cc331db0f34d2876007df3581d15895281d9f7d9daf6cee1ac340000012dfe6931',X'00');
INSERT INTO keylane_guard VALUES(3912451489535444348,X'61',X'77313530203020302031303030202d37333334383033393136313034313037323732203320323530',X'0c6db8ec0601bbdd540000000000000002000001a2cc26e77934dc3375c83953a4333371f8cd503c85');
INSERT INTO keylane_guard VALUES(6515266188793569894,X'61',X'6932',X'0c8e87ce4ea2e772640000000000000001000001a2cc26e77cb416b4fae0e59bc9518f82277ac8d403');
INSERT INTO keylane_guard VALUES(6515266188793569894,X'62',NULL,X'01');
INSERT INTO keylane_guard VALUES(6515266188793569894,X'6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672dfe174aba72cf262b1fbe22aa28bd7147fd04e731e4b03d869a55c31547bb22d38d',X'6931',X'0c8e87ce4ea2e772640000000000000003000001a2cc26e77cf0ed2783c15bc91b06a84896f48bf95a');
INSERT INTO keylane_guard VALUES(7482623519089251735,X'37ff706179',X'2400000000000000bb9425d81c1b7348290c6181b60f5befc2e00000000000000001000001a2cc26e77458f4f70a25318316ca699fd47bb77738cbeccee1ac340000181e75f47542dead8a71737b5108ffd40b63616c6c732e6a736f6e6cfe7431373732333330343030303030303030303030',X'00');
INSERT INTO keylane_guard VALUES(7666631764335935882,X'61',X'6931',X'0ed8986c9b93b16c2f0000000000000001000001a2cc26e77cc71a716b0ed27b71585fb51f320867f9');
CREATE TABLE keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
INSERT INTO keylane_receipts VALUES(-8532023675180679295,X'61',X'15fceb49cd5339c8e2a974647830be2b',1798722229615,X'6933',X'0ca55a09f8c54133a00000000000000002000001a2cc26e77cc85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_receipts VALUES(-8532023675180679295,X'61',X'409ef8876757a217c33cd6b3941329bb',1798722229615,X'6931',X'0ca55a09f8c54133a00000000000000001000001a2cc26e77cc71a716b0ed27b71585fb51f320867f9');
CREATE TABLE keylane_held (
  id              INTEGER PRIMARY KEY AUTOINCREMENT,
  pipeline        TEXT NOT NULL,
  epoch_id        INTEGER NOT NULL,
  state           TEXT NOT NULL,
  reason          TEXT NOT NULL,
  error           TEXT NOT NULL,
  held_at         INTEGER NOT NULL,
  turn            INTEGER,
  due_at          INTEGER,
  owner           INTEGER,
  request         TEXT,
  receipt         BLOB,
  guard_key       BLOB,
  whole_key       BLOB,
  version         BLOB,
  content         BLOB,
  log_id          INTEGER NOT NULL,
  topic           TEXT NOT NULL,
  kafka_partition INTEGER NOT NULL,
  kafka_offset    INTEGER NOT NULL,
  record_index    INTEGER NOT NULL,
  fingerprint     BLOB NOT NULL,
  kafka_time      INTEGER,
  kafka_key       BLOB,
  kafka_value     BLOB,
  kafka_headers   BLOB,
  message_bytes   INTEGER NOT NULL
);
INSERT INTO keylane_held VALUES(1,'latest',6515266188793569894,'open','invalid','no version at `value.v`: the message doesn''t have it',1798722229163,NULL,NULL,NULL,NULL,NULL,X'63',X'63',NULL,NULL,-8176339761331998108,'latest.jsonl',0,5,0,X'df800d7572bbb9c9e47739475fd38080',1798721431420,NULL,X'7b226964223a202263227d',X'5b5d',11);
INSERT INTO keylane_held VALUES(2,'latest',6515266188793569894,'open','conflict','this version was already applied with other content',1798722229163,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'351e58e3307a885398f4d85e6d92eb10',-8176339761331998108,'latest.jsonl',0,2,0,X'daf30650002754c3b760c6eb7a2e3c40',1798721431420,NULL,X'7b226964223a202261222c202276223a20322c202278223a2022636f6e666c696374227d',X'5b5d',36);
INSERT INTO keylane_held VALUES(3,'latest',6515266188793569894,'open','failed','CHECK constraint failed: short',1798722229163,NULL,NULL,NULL,NULL,NULL,X'62',X'62',X'6931',X'96645131f7dac1797a6a5ff97ee45063',-8176339761331998108,'latest.jsonl',0,4,0,X'520e6fd737b7fe9cbc01201c25ada421',1798721431420,NULL,X'7b226964223a202262222c202276223a20312c202278223a202266617220746f6f206c6f6e67227d',X'5b5d',40);
INSERT INTO keylane_held VALUES(4,'sequence',7666631764335935882,'open','early','version 2 has not arrived',1798722229392,3,NULL,NULL,NULL,X'15fceb49cd5339c8e2a974647830be2b',X'61',X'61',X'6933',X'c85370176839f487eff3270fa09a7e1e',-2839400149603488721,'sequence.jsonl',0,2,0,X'54b05c068c8735994863f90ce2b6782e',1798721431420,NULL,X'7b226964223a202261222c202276223a20337d',X'5b5d',19);
INSERT INTO keylane_held VALUES(5,'sequence',7666631764335935882,'open','early','it is behind an earlier record of its key',1798722229392,4,NULL,NULL,NULL,X'ff1d512471ab507e660024e566b2d216',X'61',X'61',X'6934',X'4fdb438a6db989440130dfa2c4f25ea5',-2839400149603488721,'sequence.jsonl',0,3,0,X'3c5c8f7efc19aa8ab884324dbcd95678',1798721431420,NULL,X'7b226964223a202261222c202276223a20347d',X'5b5d',19);
INSERT INTO keylane_held VALUES(6,'every',-8532023675180679295,'open','late','version 3 was applied before it',1798722229615,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'34dc3375c83953a4333371f8cd503c85',-6531897345481559136,'every.jsonl',0,3,0,X'cf08692a33407ae23ab6ca711cae95a4',1798721431420,NULL,X'7b226964223a202261222c202276223a20327d',X'5b5d',19);
CREATE TABLE keylane_schema (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO keylane_schema VALUES(2);
CREATE TABLE keylane_offsets (
  pipeline         TEXT NOT NULL,
  consumer_group   TEXT NOT NULL,
  topic            TEXT NOT NULL,
  partition_number INTEGER NOT NULL,
  topic_id         BLOB NOT NULL,
  next_offset      INTEGER NOT NULL,
  leader_epoch     INTEGER,
  epoch_id         INTEGER NOT NULL,
  reset_number     INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (pipeline, consumer_group, topic, partition_number)
) WITHOUT ROWID;
CREATE TABLE keylane_rules (
  pipeline TEXT NOT NULL,
  rule_id  INTEGER NOT NULL,
  rule     TEXT NOT NULL,
  PRIMARY KEY (pipeline, rule_id)
);
CREATE TABLE keylane_tickets (
  epoch_id       INTEGER NOT NULL,
  transaction_id INTEGER NOT NULL,
  open_tickets   BLOB NOT NULL,
  PRIMARY KEY (epoch_id, transaction_id)
);
INSERT INTO keylane_tickets VALUES(-6088763804084416589,-3509825129200627298,X'01');
CREATE TABLE keylane_controls (
  pipeline       TEXT NOT NULL PRIMARY KEY,
  revision       INTEGER NOT NULL DEFAULT 0,
  pause          TEXT,
  rebuilding     INTEGER NOT NULL DEFAULT 0,
  reset_number   INTEGER NOT NULL DEFAULT 0,
  reset_offsets  TEXT,
  fence_floor    INTEGER NOT NULL DEFAULT 0,
  ended_epoch_id INTEGER
);
INSERT INTO keylane_controls VALUES('fenced',0,NULL,0,0,NULL,1798722231653000,NULL);
CREATE TABLE keylane_instances (
  pipeline    TEXT NOT NULL,
  instance_id INTEGER NOT NULL,
  seen_at     INTEGER NOT NULL,
  report      TEXT NOT NULL,
  PRIMARY KEY (pipeline, instance_id)
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('keylane_held',6);
CREATE INDEX keylane_by_age ON keylane_receipts (epoch_id, written_at);
CREATE UNIQUE INDEX keylane_by_place
  ON keylane_held (pipeline, topic, kafka_partition, kafka_offset, record_index, fingerprint);
CREATE INDEX keylane_by_turn ON keylane_held (epoch_id, guard_key, turn, id);
CREATE INDEX keylane_by_due ON keylane_held (epoch_id, due_at, id);
CREATE INDEX keylane_by_receipt ON keylane_held (epoch_id, receipt);
CREATE INDEX keylane_by_state ON keylane_held (pipeline, state, reason, id);
COMMIT;
