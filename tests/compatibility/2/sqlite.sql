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
CREATE TABLE replica (id VARCHAR(9) PRIMARY KEY, v BIGINT);
INSERT INTO replica VALUES('a',2);
CREATE TABLE keylane_pipelines (
  name              TEXT NOT NULL PRIMARY KEY,
  epoch             BLOB NOT NULL,
  terms             TEXT NOT NULL,
  real_epoch        BLOB,
  min_writer        INTEGER NOT NULL DEFAULT 2,
  created_in_format INTEGER NOT NULL DEFAULT 1
);
INSERT INTO keylane_pipelines VALUES('latest',X'42cc7f01b9581e72666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}',X'42cc7f01b9581e72a4756655184ee79f',2,2);
INSERT INTO keylane_pipelines VALUES('sequence',X'7f437248e8c42ae1666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"sequence","id":null}',X'7f437248e8c42ae1c1731b44fbe3c1d3',2,2);
INSERT INTO keylane_pipelines VALUES('every',X'117b14320eced631666f726d61742032','{"key":["value.id"],"version":["value.v"],"mode":"every","id":null}',X'117b14320eced6317d679a50500760f2',2,2);
INSERT INTO keylane_pipelines VALUES('changes',X'afc45cc7d02ab749666f726d61742032','{"key":["value.id"],"version":["source.position"],"mode":"latest","id":null}',X'afc45cc7d02ab749204842771c705425',2,2);
INSERT INTO keylane_pipelines VALUES('calls',X'0f45312c2aaa55be666f726d61742032','{"key":["value.id","value.kind"],"version":["value.at as timestamp"],"mode":"every","id":null}',X'0f45312c2aaa55bec16013eecc06cbf9',2,2);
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
INSERT INTO keylane_guard VALUES(-5781394008376166583,X'61',X'77313530203020302031303030202d37333334383033393136313034313037323732203320323530',X'0cc3d29d6c740ed7f80000000000000002000001a2c194410434dc3375c83953a4333371f8cd503c85');
INSERT INTO keylane_guard VALUES(1100339749726082494,X'37ff706179',NULL,X'02');
INSERT INTO keylane_guard VALUES(1259622726009542193,X'61',X'6933',X'0c52d60eb4ede2ef630000000000000002000001a2c19440ffc85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_guard VALUES(4813361747133472370,X'61',X'6932',X'0cf00e465384c8a0bd0000000000000001000001a2c19440ffb416b4fae0e59bc9518f82277ac8d403');
INSERT INTO keylane_guard VALUES(4813361747133472370,X'62',NULL,X'01');
INSERT INTO keylane_guard VALUES(4813361747133472370,X'6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672dfe174aba72cf262b1fbe22aa28bd7147fd04e731e4b03d869a55c31547bb22d38d',X'6931',X'0cf00e465384c8a0bd0000000000000003000001a2c19440fff0ed2783c15bc91b06a84896f48bf95a');
INSERT INTO keylane_guard VALUES(9170298923724843745,X'61',X'6931',X'0e1a992c2c4498ec2e0000000000000001000001a2c19440ffc71a716b0ed27b71585fb51f320867f9');
CREATE TABLE keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
INSERT INTO keylane_receipts VALUES(1259622726009542193,X'61',X'15fceb49cd5339c8e2a974647830be2b',1798544179036,X'6933',X'0c52d60eb4ede2ef630000000000000002000001a2c19440ffc85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_receipts VALUES(1259622726009542193,X'61',X'409ef8876757a217c33cd6b3941329bb',1798544179036,X'6931',X'0c52d60eb4ede2ef630000000000000001000001a2c19440ffc71a716b0ed27b71585fb51f320867f9');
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
INSERT INTO keylane_held VALUES(1,'latest',4813361747133472370,'open','conflict','this version was already applied with other content',1798544178629,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'351e58e3307a885398f4d85e6d92eb10',-1148903530408927043,'latest.jsonl',0,2,0,X'daf30650002754c3b760c6eb7a2e3c40',1798544048383,NULL,X'7b226964223a202261222c202276223a20322c202278223a2022636f6e666c696374227d',X'5b5d',36);
INSERT INTO keylane_held VALUES(2,'latest',4813361747133472370,'open','failed','CHECK constraint failed: short',1798544178669,NULL,NULL,NULL,NULL,NULL,X'62',X'62',X'6931',X'96645131f7dac1797a6a5ff97ee45063',-1148903530408927043,'latest.jsonl',0,4,0,X'520e6fd737b7fe9cbc01201c25ada421',1798544048383,NULL,X'7b226964223a202262222c202276223a20312c202278223a202266617220746f6f206c6f6e67227d',X'5b5d',40);
INSERT INTO keylane_held VALUES(3,'latest',4813361747133472370,'open','invalid','no version at `value.v`: the message doesn''t have it',1798544178672,NULL,NULL,NULL,NULL,NULL,X'63',X'63',NULL,NULL,-1148903530408927043,'latest.jsonl',0,5,0,X'df800d7572bbb9c9e47739475fd38080',1798544048383,NULL,X'7b226964223a202263227d',X'5b5d',11);
INSERT INTO keylane_held VALUES(4,'sequence',9170298923724843745,'open','early','version 2 has not arrived',1798544178860,3,NULL,NULL,NULL,X'15fceb49cd5339c8e2a974647830be2b',X'61',X'61',X'6933',X'c85370176839f487eff3270fa09a7e1e',1916611685063912494,'sequence.jsonl',0,2,0,X'54b05c068c8735994863f90ce2b6782e',1798544048383,NULL,X'7b226964223a202261222c202276223a20337d',X'5b5d',19);
INSERT INTO keylane_held VALUES(5,'sequence',9170298923724843745,'open','early','it is behind an earlier record of its key',1798544178860,4,NULL,NULL,NULL,X'ff1d512471ab507e660024e566b2d216',X'61',X'61',X'6934',X'4fdb438a6db989440130dfa2c4f25ea5',1916611685063912494,'sequence.jsonl',0,3,0,X'3c5c8f7efc19aa8ab884324dbcd95678',1798544048383,NULL,X'7b226964223a202261222c202276223a20347d',X'5b5d',19);
INSERT INTO keylane_held VALUES(6,'every',1259622726009542193,'open','late','version 3 was applied before it',1798544179036,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'34dc3375c83953a4333371f8cd503c85',5968974526374145891,'every.jsonl',0,3,0,X'cf08692a33407ae23ab6ca711cae95a4',1798544048383,NULL,X'7b226964223a202261222c202276223a20327d',X'5b5d',19);
INSERT INTO keylane_held VALUES(7,'calls',1100339749726082494,'claimed','waiting','',1798544179764,-9223372036854775808,1798544220028,-5016127916340586311,NULL,X'181e75f47542dead8a71737b5108ffd4',X'37ff706179',X'37ff706179',X'7431373732333330343030303030303030303030',X'58f4f70a25318316ca699fd47bb77738',-4602191374350759705,'calls.jsonl',0,1,0,X'81105fcb100cfa231371b216e9353ee7',1798544048383,NULL,X'7b226964223a20372c20226b696e64223a2022706179222c20226174223a2022323032362d30332d30315431303a30303a30302b30383a3030227d',X'5b5d',59);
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
  PRIMARY KEY (pipeline, consumer_group, topic, partition_number)
) WITHOUT ROWID;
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
