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
INSERT INTO keylane_pipelines VALUES('latest',X'6529e6d96a4686a0f9e9617c3f67953f','{"key":["value.id"],"version":["value.v"],"mode":"latest","id":null}');
INSERT INTO keylane_pipelines VALUES('sequence',X'09ff3b6a68559502326dd7cab2e5d8d7','{"key":["value.id"],"version":["value.v"],"mode":"sequence","id":null}');
INSERT INTO keylane_pipelines VALUES('every',X'34b3e39bc98162a0a41bc89e46065325','{"key":["value.id"],"version":["value.v"],"mode":"every","id":null}');
INSERT INTO keylane_pipelines VALUES('calls',X'21d5824563288605a57982c0392331ff','{"key":["value.id","value.kind"],"version":["value.at as timestamp"],"mode":"every","id":null}');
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
INSERT INTO keylane_guard VALUES(720359793605580034,X'61',X'6931',X'0e2ae6fbd7edcbf79c0000000000000001000001a2b3b9817cc71a716b0ed27b71585fb51f320867f9');
INSERT INTO keylane_guard VALUES(2437998007818946053,X'37ff706179',NULL,X'02');
INSERT INTO keylane_guard VALUES(3797629169043595936,X'61',X'6933',X'0c006fc78e45b1aab90000000000000002000001a2b3b9817cc85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_guard VALUES(7289611293341157024,X'61',X'6932',X'0c912eb907ba942ca80000000000000001000001a2b3b9817cb416b4fae0e59bc9518f82277ac8d403');
INSERT INTO keylane_guard VALUES(7289611293341157024,X'62',NULL,X'01');
INSERT INTO keylane_guard VALUES(7289611293341157024,X'6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672d6c6f6e672dfe174aba72cf262b1fbe22aa28bd7147fd04e731e4b03d869a55c31547bb22d38d',X'6931',X'0c912eb907ba942ca80000000000000003000001a2b3b9817cf0ed2783c15bc91b06a84896f48bf95a');
CREATE TABLE keylane_receipts (
  epoch_id   INTEGER NOT NULL,
  guard_key  BLOB NOT NULL,
  receipt    BLOB NOT NULL,
  written_at INTEGER,
  version    BLOB,
  details    BLOB NOT NULL,
  PRIMARY KEY (epoch_id, guard_key, receipt)
) WITHOUT ROWID;
INSERT INTO keylane_receipts VALUES(3797629169043595936,X'61',X'15fceb49cd5339c8e2a974647830be2b',1798312410255,X'6933',X'0c006fc78e45b1aab90000000000000002000001a2b3b9817cc85370176839f487eff3270fa09a7e1e');
INSERT INTO keylane_receipts VALUES(3797629169043595936,X'61',X'409ef8876757a217c33cd6b3941329bb',1798312410255,X'6931',X'0c006fc78e45b1aab90000000000000001000001a2b3b9817cc71a716b0ed27b71585fb51f320867f9');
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
INSERT INTO keylane_held VALUES(1,'latest',7289611293341157024,'open','conflict','this version was already applied with other content',1798312410123,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'351e58e3307a885398f4d85e6d92eb10',-7985241646435128152,'latest.jsonl',0,2,0,X'daf30650002754c3b760c6eb7a2e3c40',1798311608700,NULL,X'7b226964223a202261222c202276223a20322c202278223a2022636f6e666c696374227d',X'5b5d',36);
INSERT INTO keylane_held VALUES(2,'latest',7289611293341157024,'open','failed','CHECK constraint failed: short',1798312410130,NULL,NULL,NULL,NULL,NULL,X'62',X'62',X'6931',X'96645131f7dac1797a6a5ff97ee45063',-7985241646435128152,'latest.jsonl',0,4,0,X'520e6fd737b7fe9cbc01201c25ada421',1798311608700,NULL,X'7b226964223a202262222c202276223a20312c202278223a202266617220746f6f206c6f6e67227d',X'5b5d',40);
INSERT INTO keylane_held VALUES(3,'latest',7289611293341157024,'open','invalid','no version at `value.v`: the message doesn''t have it',1798312410131,NULL,NULL,NULL,NULL,NULL,X'63',X'63',NULL,NULL,-7985241646435128152,'latest.jsonl',0,5,0,X'df800d7572bbb9c9e47739475fd38080',1798311608700,NULL,X'7b226964223a202263227d',X'5b5d',11);
INSERT INTO keylane_held VALUES(4,'sequence',720359793605580034,'open','early','version 2 has not arrived',1798312410187,3,NULL,NULL,NULL,X'15fceb49cd5339c8e2a974647830be2b',X'61',X'61',X'6933',X'c85370176839f487eff3270fa09a7e1e',3091435099062531996,'sequence.jsonl',0,2,0,X'54b05c068c8735994863f90ce2b6782e',1798311608700,NULL,X'7b226964223a202261222c202276223a20337d',X'5b5d',19);
INSERT INTO keylane_held VALUES(5,'sequence',720359793605580034,'open','early','it is behind an earlier record of its key',1798312410187,4,NULL,NULL,NULL,X'ff1d512471ab507e660024e566b2d216',X'61',X'61',X'6934',X'4fdb438a6db989440130dfa2c4f25ea5',3091435099062531996,'sequence.jsonl',0,3,0,X'3c5c8f7efc19aa8ab884324dbcd95678',1798311608700,NULL,X'7b226964223a202261222c202276223a20347d',X'5b5d',19);
INSERT INTO keylane_held VALUES(6,'every',3797629169043595936,'open','late','version 3 was applied before it',1798312410255,NULL,NULL,NULL,NULL,X'09d1e0fd2b840f3dc98fcd235dfb2147',X'61',X'61',X'6932',X'34dc3375c83953a4333371f8cd503c85',31463136283437753,'every.jsonl',0,3,0,X'cf08692a33407ae23ab6ca711cae95a4',1798311608700,NULL,X'7b226964223a202261222c202276223a20327d',X'5b5d',19);
INSERT INTO keylane_held VALUES(7,'calls',2437998007818946053,'claimed','waiting','',1798312410396,-9223372036854775808,1798312450651,5886037003624250361,NULL,X'181e75f47542dead8a71737b5108ffd4',X'37ff706179',X'37ff706179',X'7431373732333330343030303030303030303030',X'58f4f70a25318316ca699fd47bb77738',7854727714727700829,'calls.jsonl',0,1,0,X'81105fcb100cfa231371b216e9353ee7',1798311608700,NULL,X'7b226964223a20372c20226b696e64223a2022706179222c20226174223a2022323032362d30332d30315431303a30303a30302b30383a3030227d',X'5b5d',59);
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
