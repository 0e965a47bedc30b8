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
INSERT INTO keylane_pipelines VALUES('latest',X'5b5a6119b3622590666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}',X'5b5a6119b36225902d37afd02372e974',2,2,'{"file":"latest.yaml","input":null,"tables":["profiles"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('sequence',X'8a189b19e9d47da9666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"sequence","id":null}',X'8a189b19e9d47da9902a5c47294cb751',2,2,'{"file":"sequence.yaml","input":null,"tables":["steps"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('every',X'7f33419620aa26d5666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"every","id":null}',X'7f33419620aa26d5aa095de30482a10a',2,2,'{"file":"every.yaml","input":null,"tables":["events"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('changes',X'fb4d33fae15ee09f666f726d61742032','{"key":["value.id"],"version":["source.position"],"mode":"latest","id":null}',X'fb4d33fae15ee09f9c093a70fc570bef',2,2,'{"file":"changes.yaml","input":null,"tables":["replica"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('calls',X'c65b1c5069b8aa3c666f726d61742032','{"key":["value.id","value.kind"],"version":["value.at as timestamp"],"mode":"every","id":null}',X'c65b1c5069b8aa3c80fd7947b969f171',2,2,'{"file":"calls.yaml","input":null,"tables":[],"endpoints":["127.0.0.1:19230 (URL digest 0a707f7e)"]}',0);
CREATE TABLE keylane_resets (
  name      TEXT NOT NULL PRIMARY KEY,
  inherited BLOB
);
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
INSERT INTO keylane_guard VALUES(-8495870161434935895,X'61',X'6931',X'0e902b66b4c3c378eb0000000000000001000001a2cb2722c9c71a716b0ed27b71585fb51f320867f9');
INSERT INTO keylane_guard VALUES(-4153695099622479300,X'37ff706179',NULL,X'02');
INSERT INTO keylane_guard VALUES(-338557244366987105,X'61',X'77313530203020302031303030202d37333334383033393136313034313037323732203320323530',X'0cb7a9f61e127ce2780000000000000002000001a2cb2722c934dc3375c83953a4333371f8cd503c85');
INSERT INTO keylane_guard VALUES(6582680568367031696,X'61',X'6932',X'0ceb913917afed7a820000000000000001000001a2cb2722c9b416b4fae0e59bc9518f82277ac8d403');
INSERT INTO keylane_guard VALUES(6582680568367031696,X'62',NULL,X'01');
INSERT INTO keylane_guard VALUES(6582680568367031696,X'6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672dfe174aba72cf262b1fbe22aa28bd7147fd04e731e4b03d869a55c31547bb22d38d',X'6931',X'0ceb913917afed7a820000000000000003000001a2cb2722c9f0ed2783c15bc91b06a84896f48bf95a');
INSERT INTO keylane_guard VALUES(9165741779678013141,X'61',X'6933',X'0c7c4e53ec09de05550000000000000002000001a2cb2722c9c85370176839f487eff3270fa09a7e1e');
CREATE TABLE keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
INSERT INTO keylane_receipts VALUES(9165741779678013141,X'61',X'15fceb49cd5339c8e2a974647830be2b',1798710979337,X'6933',X'0c7c4e53ec09de05550000000000000002000001a2cb2722c9c85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_receipts VALUES(9165741779678013141,X'61',X'409ef8876757a217c33cd6b3941329bb',1798710979337,X'6931',X'0c7c4e53ec09de05550000000000000001000001a2cb2722c9c71a716b0ed27b71585fb51f320867f9');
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
INSERT INTO keylane_held VALUES(1,'latest',6582680568367031696,'open','invalid','no version at `value.v`: the message doesn''t have it',1798710979148,NULL,NULL,NULL,NULL,NULL,X'63',X'63',NULL,NULL,-1472332829274834302,'latest.jsonl',0,5,0,X'df800d7572bbb9c9e47739475fd38080',1798704669385,NULL,X'7b226964223a202263227d',X'5b5d',11);
INSERT INTO keylane_held VALUES(2,'latest',6582680568367031696,'open','conflict','this version was already applied with other content',1798710979148,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'351e58e3307a885398f4d85e6d92eb10',-1472332829274834302,'latest.jsonl',0,2,0,X'daf30650002754c3b760c6eb7a2e3c40',1798704669385,NULL,X'7b226964223a202261222c202276223a20322c202278223a2022636f6e666c696374227d',X'5b5d',36);
INSERT INTO keylane_held VALUES(3,'latest',6582680568367031696,'open','failed','CHECK constraint failed: short',1798710979148,NULL,NULL,NULL,NULL,NULL,X'62',X'62',X'6931',X'96645131f7dac1797a6a5ff97ee45063',-1472332829274834302,'latest.jsonl',0,4,0,X'520e6fd737b7fe9cbc01201c25ada421',1798704669385,NULL,X'7b226964223a202262222c202276223a20312c202278223a202266617220746f6f206c6f6e67227d',X'5b5d',40);
INSERT INTO keylane_held VALUES(4,'sequence',-8495870161434935895,'open','early','version 2 has not arrived',1798710979243,3,NULL,NULL,NULL,X'15fceb49cd5339c8e2a974647830be2b',X'61',X'61',X'6933',X'c85370176839f487eff3270fa09a7e1e',-8058234181684856597,'sequence.jsonl',0,2,0,X'54b05c068c8735994863f90ce2b6782e',1798704669385,NULL,X'7b226964223a202261222c202276223a20337d',X'5b5d',19);
INSERT INTO keylane_held VALUES(5,'sequence',-8495870161434935895,'open','early','it is behind an earlier record of its key',1798710979243,4,NULL,NULL,NULL,X'ff1d512471ab507e660024e566b2d216',X'61',X'61',X'6934',X'4fdb438a6db989440130dfa2c4f25ea5',-8058234181684856597,'sequence.jsonl',0,3,0,X'3c5c8f7efc19aa8ab884324dbcd95678',1798704669385,NULL,X'7b226964223a202261222c202276223a20347d',X'5b5d',19);
INSERT INTO keylane_held VALUES(6,'every',9165741779678013141,'open','late','version 3 was applied before it',1798710979337,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'34dc3375c83953a4333371f8cd503c85',8957188982129427797,'every.jsonl',0,3,0,X'cf08692a33407ae23ab6ca711cae95a4',1798704669385,NULL,X'7b226964223a202261222c202276223a20327d',X'5b5d',19);
INSERT INTO keylane_held VALUES(7,'calls',-4153695099622479300,'claimed','waiting','',1798710979573,-9223372036854775808,1798711019831,5584824706371603524,NULL,X'181e75f47542dead8a71737b5108ffd4',X'37ff706179',X'37ff706179',X'7431373732333330343030303030303030303030',X'58f4f70a25318316ca699fd47bb77738',2046418145151422687,'calls.jsonl',0,1,0,X'81105fcb100cfa231371b216e9353ee7',1798704669384,NULL,X'7b226964223a20372c20226b696e64223a2022706179222c20226174223a2022323032362d30332d30315431303a30303a30302b30383a3030227d',X'5b5d',59);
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
CREATE TABLE keylane_controls (
  pipeline      TEXT NOT NULL PRIMARY KEY,
  revision      INTEGER NOT NULL DEFAULT 0,
  pause         TEXT,
  rebuilding    INTEGER NOT NULL DEFAULT 0,
  reset_number  INTEGER NOT NULL DEFAULT 0,
  reset_offsets TEXT
);
CREATE TABLE keylane_instances (
  pipeline    TEXT NOT NULL,
  instance_id INTEGER NOT NULL,
  seen_at     INTEGER NOT NULL,
  report      TEXT NOT NULL,
  PRIMARY KEY (pipeline, instance_id)
);
INSERT INTO keylane_instances VALUES('calls',-5948809681879558933,1798710979815,'{"host":"vm","pid":18725,"state":"waiting","cause":"127.0.0.1 can''t be reached","owner":5584824706371603524,"idle_at_revision":null,"unanswered_calls":[]}');
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('keylane_held',7);
CREATE INDEX keylane_by_age ON keylane_receipts (epoch_id, written_at);
CREATE UNIQUE INDEX keylane_by_place
  ON keylane_held (pipeline, topic, kafka_partition, kafka_offset, record_index, fingerprint);
CREATE INDEX keylane_by_turn ON keylane_held (epoch_id, guard_key, turn, id);
CREATE INDEX keylane_by_due ON keylane_held (epoch_id, due_at, id);
CREATE INDEX keylane_by_receipt ON keylane_held (epoch_id, receipt);
CREATE INDEX keylane_by_state ON keylane_held (pipeline, state, reason, id);
COMMIT;
