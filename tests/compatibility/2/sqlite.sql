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
INSERT INTO keylane_pipelines VALUES('latest',X'2efdc7c1025388e0666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}',X'2efdc7c1025388e0bf66cf4a55677a82',2,2,'{"file":"latest.yaml","input":null,"tables":["profiles"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('sequence',X'ecfa42bf4f9c73a5666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"sequence","id":null}',X'ecfa42bf4f9c73a583ab6db692e96710',2,2,'{"file":"sequence.yaml","input":null,"tables":["steps"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('every',X'02fad95766e41cf5666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"every","id":null}',X'02fad95766e41cf540a4d4c3b03d7d7e',2,2,'{"file":"every.yaml","input":null,"tables":["events"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('changes',X'40fc53766b4d0b19666f726d61742032','{"key":["value.id"],"version":["source.position"],"mode":"latest","id":null}',X'40fc53766b4d0b19f24f502cbc146cfa',2,2,'{"file":"changes.yaml","input":null,"tables":["replica"],"endpoints":[]}',0);
INSERT INTO keylane_pipelines VALUES('calls',X'f9a91d690466e31c666f726d61742032','{"key":["value.id","value.kind"],"version":["value.at as timestamp"],"mode":"every","id":null}',X'f9a91d690466e31c06d61ea6b04032b1',2,2,'{"file":"calls.yaml","input":null,"tables":[],"endpoints":["127.0.0.1:19230 (URL digest 0a707f7e)"]}',0);
INSERT INTO keylane_pipelines VALUES('fenced',X'cfa5d53f73d4a33d666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}',X'cfa5d53f73d4a33d3daccf82373e5483',2,2,'{"file":"fenced.yaml","input":null,"tables":[],"endpoints":["127.0.0.1:19230"]}',0);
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
INSERT INTO keylane_guard VALUES(-3484144268198239427,X'61',X'210663ecdf40da68749043c0fa48610c290c92fd1b713e7b58630000000000000001000001a2cbf3781634dc3375c83953a4333371f8cd503c85d1d681e0ac3400000c66656e6365642e6a736f6e6c6931fe6932',X'0c0ed94f79753785fb0000000000000001000001a2cbffcbe0c71a716b0ed27b71585fb51f320867f9');
INSERT INTO keylane_guard VALUES(-1370709747139054683,X'61',X'6931',X'0e91bd2a2f913158550000000000000001000001a2cbd4c705c71a716b0ed27b71585fb51f320867f9');
INSERT INTO keylane_guard VALUES(-456801550318771428,X'37ff706179',X'2400000000000000a4a832c2ca1cc037290cc3ecb723ec2746240000000000000001000001a2cbd4c70058f4f70a25318316ca699fd47bb77738e3c681e0ac340000181e75f47542dead8a71737b5108ffd40b63616c6c732e6a736f6e6cfe7431373732333330343030303030303030303030',X'00');
INSERT INTO keylane_guard VALUES(214722901665127669,X'61',X'6933',X'0c080b2292208bbd860000000000000002000001a2cbd4c705c85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_guard VALUES(3386082126634125536,X'61',X'6932',X'0c86aa4f2d2a96a4840000000000000001000001a2cbd4c705b416b4fae0e59bc9518f82277ac8d403');
INSERT INTO keylane_guard VALUES(3386082126634125536,X'62',NULL,X'01');
INSERT INTO keylane_guard VALUES(3386082126634125536,X'6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672dfe174aba72cf262b1fbe22aa28bd7147fd04e731e4b03d869a55c31547bb22d38d',X'6931',X'0c86aa4f2d2a96a4840000000000000003000001a2cbd4c705f0ed2783c15bc91b06a84896f48bf95a');
INSERT INTO keylane_guard VALUES(4682709480629930777,X'61',X'77313530203020302031303030202d37333334383033393136313034313037323732203320323530',X'0c91a4de8856c2d7fd0000000000000002000001a2cbd4c70534dc3375c83953a4333371f8cd503c85');
CREATE TABLE keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
INSERT INTO keylane_receipts VALUES(214722901665127669,X'61',X'15fceb49cd5339c8e2a974647830be2b',1798718865965,X'6933',X'0c080b2292208bbd860000000000000002000001a2cbd4c705c85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_receipts VALUES(214722901665127669,X'61',X'409ef8876757a217c33cd6b3941329bb',1798718865965,X'6931',X'0c080b2292208bbd860000000000000001000001a2cbd4c705c71a716b0ed27b71585fb51f320867f9');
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
INSERT INTO keylane_held VALUES(1,'latest',3386082126634125536,'open','invalid','no version at `value.v`: the message doesn''t have it',1798718865406,NULL,NULL,NULL,NULL,NULL,X'63',X'63',NULL,NULL,-8743088671179758460,'latest.jsonl',0,5,0,X'df800d7572bbb9c9e47739475fd38080',1798716049157,NULL,X'7b226964223a202263227d',X'5b5d',11);
INSERT INTO keylane_held VALUES(2,'latest',3386082126634125536,'open','conflict','this version was already applied with other content',1798718865406,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'351e58e3307a885398f4d85e6d92eb10',-8743088671179758460,'latest.jsonl',0,2,0,X'daf30650002754c3b760c6eb7a2e3c40',1798716049157,NULL,X'7b226964223a202261222c202276223a20322c202278223a2022636f6e666c696374227d',X'5b5d',36);
INSERT INTO keylane_held VALUES(3,'latest',3386082126634125536,'open','failed','CHECK constraint failed: short',1798718865406,NULL,NULL,NULL,NULL,NULL,X'62',X'62',X'6931',X'96645131f7dac1797a6a5ff97ee45063',-8743088671179758460,'latest.jsonl',0,4,0,X'520e6fd737b7fe9cbc01201c25ada421',1798716049157,NULL,X'7b226964223a202262222c202276223a20312c202278223a202266617220746f6f206c6f6e67227d',X'5b5d',40);
INSERT INTO keylane_held VALUES(4,'sequence',-1370709747139054683,'open','early','version 2 has not arrived',1798718865732,3,NULL,NULL,NULL,X'15fceb49cd5339c8e2a974647830be2b',X'61',X'61',X'6933',X'c85370176839f487eff3270fa09a7e1e',-7945147783823927211,'sequence.jsonl',0,2,0,X'54b05c068c8735994863f90ce2b6782e',1798716049157,NULL,X'7b226964223a202261222c202276223a20337d',X'5b5d',19);
INSERT INTO keylane_held VALUES(5,'sequence',-1370709747139054683,'open','early','it is behind an earlier record of its key',1798718865732,4,NULL,NULL,NULL,X'ff1d512471ab507e660024e566b2d216',X'61',X'61',X'6934',X'4fdb438a6db989440130dfa2c4f25ea5',-7945147783823927211,'sequence.jsonl',0,3,0,X'3c5c8f7efc19aa8ab884324dbcd95678',1798716049157,NULL,X'7b226964223a202261222c202276223a20347d',X'5b5d',19);
INSERT INTO keylane_held VALUES(6,'every',214722901665127669,'open','late','version 3 was applied before it',1798718865965,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'34dc3375c83953a4333371f8cd503c85',579594988053839238,'every.jsonl',0,3,0,X'cf08692a33407ae23ab6ca711cae95a4',1798716049157,NULL,X'7b226964223a202261222c202276223a20327d',X'5b5d',19);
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
  pipeline       TEXT NOT NULL PRIMARY KEY,
  revision       INTEGER NOT NULL DEFAULT 0,
  pause          TEXT,
  rebuilding     INTEGER NOT NULL DEFAULT 0,
  reset_number   INTEGER NOT NULL DEFAULT 0,
  reset_offsets  TEXT,
  fence_floor    INTEGER NOT NULL DEFAULT 0,
  ended_epoch_id INTEGER
);
INSERT INTO keylane_controls VALUES('fenced',0,NULL,0,0,NULL,1798718868267000,NULL);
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
