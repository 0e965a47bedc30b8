PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE profiles (id VARCHAR(200) PRIMARY KEY, v BIGINT, x VARCHAR(20), CONSTRAINT short CHECK (LENGTH(x) < 9));
INSERT INTO profiles VALUES('a',2,'é');
INSERT INTO profiles VALUES('long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-',1,NULL);
CREATE TABLE steps (id VARCHAR(9), v BIGINT);
INSERT INTO steps VALUES('a',1);
CREATE TABLE events (id VARCHAR(9), v BIGINT);
INSERT INTO events VALUES('a',1);
INSERT INTO events VALUES('a',3);
CREATE TABLE keylane_pipelines (
  name  TEXT NOT NULL PRIMARY KEY,
  epoch BLOB NOT NULL,
  terms TEXT NOT NULL
);
INSERT INTO keylane_pipelines VALUES('latest',X'411ba3721ca8e21e491d031cdda72bdb','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}');
INSERT INTO keylane_pipelines VALUES('sequence',X'53c721bed5a1da4b93859aad171031a3','{"key":["value.id"],"version":["value.v"],"mode":"sequence","id":null}');
INSERT INTO keylane_pipelines VALUES('every',X'01b977016890ae2f94c449ea36fe3847','{"key":["value.id"],"version":["value.v"],"mode":"every","id":null}');
INSERT INTO keylane_pipelines VALUES('calls',X'80893042e381c9071ee55ed209dca6ed','{"key":["value.id","value.kind"],"version":["value.at as timestamp"],"mode":"every","id":null}');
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
INSERT INTO keylane_guard VALUES(-9184756901202507513,X'37ff706179',NULL,X'02');
INSERT INTO keylane_guard VALUES(124261312662384175,X'61',X'6933',X'0c70129eb0381fd4800000000000000002000001a2b33446a4c85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_guard VALUES(4691523147338932766,X'61',X'6932',X'0c9b04e13785998e1a0000000000000001000001a2b33446a4b416b4fae0e59bc9518f82277ac8d403');
INSERT INTO keylane_guard VALUES(4691523147338932766,X'62',NULL,X'01');
INSERT INTO keylane_guard VALUES(4691523147338932766,X'6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672dfe174aba72cf262b1fbe22aa28bd7147fd04e731e4b03d869a55c31547bb22d38d',X'6931',X'0c9b04e13785998e1a0000000000000003000001a2b33446a4f0ed2783c15bc91b06a84896f48bf95a');
INSERT INTO keylane_guard VALUES(6036830929025096267,X'61',X'6931',X'0e4aa084c82fc3f8ea0000000000000001000001a2b33446a4c71a716b0ed27b71585fb51f320867f9');
CREATE TABLE keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
INSERT INTO keylane_receipts VALUES(124261312662384175,X'61',X'15fceb49cd5339c8e2a974647830be2b',1798306018533,X'6933',X'0c70129eb0381fd4800000000000000002000001a2b33446a4c85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_receipts VALUES(124261312662384175,X'61',X'409ef8876757a217c33cd6b3941329bb',1798306018533,X'6931',X'0c70129eb0381fd4800000000000000001000001a2b33446a4c71a716b0ed27b71585fb51f320867f9');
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
INSERT INTO keylane_held VALUES(1,'latest',4691523147338932766,'open','conflict','this version was already applied with other content',1798306018347,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'351e58e3307a885398f4d85e6d92eb10',-7276443469342994918,'latest.jsonl',0,2,0,X'daf30650002754c3b760c6eb7a2e3c40',1798302877348,NULL,X'7b226964223a202261222c202276223a20322c202278223a2022636f6e666c696374227d',X'5b5d',36);
INSERT INTO keylane_held VALUES(2,'latest',4691523147338932766,'open','failed','CHECK constraint failed: short',1798306018360,NULL,NULL,NULL,NULL,NULL,X'62',X'62',X'6931',X'96645131f7dac1797a6a5ff97ee45063',-7276443469342994918,'latest.jsonl',0,4,0,X'520e6fd737b7fe9cbc01201c25ada421',1798302877348,NULL,X'7b226964223a202262222c202276223a20312c202278223a202266617220746f6f206c6f6e67227d',X'5b5d',40);
INSERT INTO keylane_held VALUES(3,'latest',4691523147338932766,'open','invalid','no version at `value.v`: the message doesn''t have it',1798306018362,NULL,NULL,NULL,NULL,NULL,X'63',X'63',NULL,NULL,-7276443469342994918,'latest.jsonl',0,5,0,X'df800d7572bbb9c9e47739475fd38080',1798302877348,NULL,X'7b226964223a202263227d',X'5b5d',11);
INSERT INTO keylane_held VALUES(4,'sequence',6036830929025096267,'open','early','version 2 has not arrived',1798306018441,3,NULL,NULL,NULL,X'15fceb49cd5339c8e2a974647830be2b',X'61',X'61',X'6933',X'c85370176839f487eff3270fa09a7e1e',5377443950410070250,'sequence.jsonl',0,2,0,X'54b05c068c8735994863f90ce2b6782e',1798302877348,NULL,X'7b226964223a202261222c202276223a20337d',X'5b5d',19);
INSERT INTO keylane_held VALUES(5,'sequence',6036830929025096267,'open','early','it is behind an earlier record of its key',1798306018441,4,NULL,NULL,NULL,X'ff1d512471ab507e660024e566b2d216',X'61',X'61',X'6934',X'4fdb438a6db989440130dfa2c4f25ea5',5377443950410070250,'sequence.jsonl',0,3,0,X'3c5c8f7efc19aa8ab884324dbcd95678',1798302877348,NULL,X'7b226964223a202261222c202276223a20347d',X'5b5d',19);
INSERT INTO keylane_held VALUES(6,'every',124261312662384175,'open','late','version 3 was applied before it',1798306018533,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'34dc3375c83953a4333371f8cd503c85',8075691561521763456,'every.jsonl',0,3,0,X'cf08692a33407ae23ab6ca711cae95a4',1798302877348,NULL,X'7b226964223a202261222c202276223a20327d',X'5b5d',19);
INSERT INTO keylane_held VALUES(7,'calls',-9184756901202507513,'claimed','waiting','',1798306018709,-9223372036854775808,1798306058967,9032141520399647086,NULL,X'181e75f47542dead8a71737b5108ffd4',X'37ff706179',X'37ff706179',X'7431373732333330343030303030303030303030',X'58f4f70a25318316ca699fd47bb77738',-8694223891541969835,'calls.jsonl',0,1,0,X'81105fcb100cfa231371b216e9353ee7',1798302877348,NULL,X'7b226964223a20372c20226b696e64223a2022706179222c20226174223a2022323032362d30332d30315431303a30303a30302b30383a3030227d',X'5b5d',59);
CREATE TABLE keylane_schema (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO keylane_schema VALUES(1);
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
