/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `events` (
  `id` varchar(9) DEFAULT NULL,
  `v` bigint DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `events` VALUES ('a',1);
INSERT INTO `events` VALUES ('a',3);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_controls` (
  `pipeline` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `revision` bigint NOT NULL DEFAULT '0',
  `pause` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `rebuilding` int NOT NULL DEFAULT '0',
  `reset_number` bigint NOT NULL DEFAULT '0',
  `reset_offsets` mediumtext COLLATE utf8mb4_bin,
  `fence_floor` bigint NOT NULL DEFAULT '0',
  `ended_epoch_id` bigint DEFAULT NULL,
  PRIMARY KEY (`pipeline`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_controls` VALUES ('fenced',0,NULL,0,0,NULL,1798722219285000,NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_guard` (
  `epoch_id` bigint NOT NULL,
  `guard_key` varbinary(128) NOT NULL,
  `version` blob,
  `details` varbinary(41) NOT NULL,
  PRIMARY KEY (`epoch_id`,`guard_key`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_guard` VALUES (-5441260650147342942,0x61,0x6933,0x0CA55A09F8C54133A00000000000000002000001A2CC26E77CC85370176839F487EFF3270FA09A7E1E);
INSERT INTO `keylane_guard` VALUES (-1513500423562001849,0x61,0x77313530203020302031303030202D37333334383033393136313034313037323732203320323530,0x0C6DB8EC0601BBDD540000000000000002000001A2CC26E77934DC3375C83953A4333371F8CD503C85);
INSERT INTO `keylane_guard` VALUES (-1191286683589293913,0x61,0x6931,0x0ED8986C9B93B16C2F0000000000000001000001A2CC26E77CC71A716B0ED27B71585FB51F320867F9);
INSERT INTO `keylane_guard` VALUES (1250301823287091108,0x37FF706179,0x240000000000000063684FB85CCA4054290C6181B60F5BEFC2E00000000000000001000001A2CC26E77458F4F70A25318316CA699FD47BB77738F187CEE1AC340000181E75F47542DEAD8A71737B5108FFD40B63616C6C732E6A736F6E6CFE7431373732333330343030303030303030303030,0x00);
INSERT INTO `keylane_guard` VALUES (3542689914395738393,0x61,0x6932,0x0C8E87CE4EA2E772640000000000000001000001A2CC26E77CB416B4FAE0E59BC9518F82277AC8D403);
INSERT INTO `keylane_guard` VALUES (3542689914395738393,0x62,NULL,0x01);
INSERT INTO `keylane_guard` VALUES (3542689914395738393,0x6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672D6C6F6E672DFE174ABA72CF262B1FBE22AA28BD7147FD04E731E4B03D869A55C31547BB22D38D,0x6931,0x0C8E87CE4EA2E772640000000000000003000001A2CC26E77CF0ED2783C15BC91B06A84896F48BF95A);
INSERT INTO `keylane_guard` VALUES (3715908559511204680,0x61,0x310663EDA70668B0547F1BA58FDC87D500955C410B201B9BAB290C20A40448E92550C40000000000000001000001A2CC26E77C34DC3375C83953A4333371F8CD503C858E9FCEE1AC3400000C66656E6365642E6A736F6E6C6931FE6932,0x0C2D79250CFF50CD620000000000000001000001A2CC32EE70C71A716B0ED27B71585FB51F320867F9);
INSERT INTO `keylane_guard` VALUES (3715908559511204680,0x62,0x300663EDA6FD1DC8CF8841586005C42001F2BCBFAF7D18D4E2290C2D79250CFF50CD620000000000000002000001A2CC32EE70F34D2876007DF3581D15895281D9F7D9AD9ACEE1AC340000012DFE6931,0x00);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_held` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `pipeline` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `epoch_id` bigint NOT NULL,
  `state` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `reason` varchar(16) COLLATE utf8mb4_bin NOT NULL,
  `error` text COLLATE utf8mb4_bin NOT NULL,
  `held_at` bigint NOT NULL,
  `turn` bigint DEFAULT NULL,
  `due_at` bigint DEFAULT NULL,
  `owner` bigint DEFAULT NULL,
  `request` varchar(16) COLLATE utf8mb4_bin DEFAULT NULL,
  `receipt` binary(16) DEFAULT NULL,
  `guard_key` varbinary(128) DEFAULT NULL,
  `whole_key` longblob,
  `version` blob,
  `content` binary(16) DEFAULT NULL,
  `log_id` bigint NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `kafka_partition` int NOT NULL,
  `kafka_offset` bigint NOT NULL,
  `record_index` int NOT NULL,
  `fingerprint` binary(16) NOT NULL,
  `kafka_time` bigint DEFAULT NULL,
  `kafka_key` longblob,
  `kafka_value` longblob,
  `kafka_headers` longblob,
  `message_bytes` bigint NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `by_place` (`pipeline`,`topic`,`kafka_partition`,`kafka_offset`,`record_index`,`fingerprint`),
  KEY `by_turn` (`epoch_id`,`guard_key`,`turn`,`id`),
  KEY `by_due` (`epoch_id`,`due_at`,`id`),
  KEY `by_receipt` (`epoch_id`,`receipt`),
  KEY `by_state` (`pipeline`,`state`,`reason`,`id`)
) ENGINE=InnoDB AUTO_INCREMENT=9 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_held` VALUES (3,'latest',3542689914395738393,'open','invalid','no version at `value.v`: the message doesn\'t have it',1798722215842,NULL,NULL,NULL,NULL,NULL,0x63,0x63,NULL,NULL,-8176339761331998108,'latest.jsonl',0,5,0,0xDF800D7572BBB9C9E47739475FD38080,1798721431420,NULL,0x7B226964223A202263227D,0x5B5D,11);
INSERT INTO `keylane_held` VALUES (4,'latest',3542689914395738393,'open','conflict','this version was already applied with other content',1798722215842,NULL,NULL,NULL,NULL,0x09D1E0FD2B840F3DC98FCD235DFB2147,0x61,0x61,0x6932,0x351E58E3307A885398F4D85E6D92EB10,-8176339761331998108,'latest.jsonl',0,2,0,0xDAF30650002754C3B760C6EB7A2E3C40,1798721431420,NULL,0x7B226964223A202261222C202276223A20322C202278223A2022636F6E666C696374227D,0x5B5D,36);
INSERT INTO `keylane_held` VALUES (5,'latest',3542689914395738393,'open','failed','Check constraint \'short\' is violated. (error 3819)',1798722215842,NULL,NULL,NULL,NULL,NULL,0x62,0x62,0x6931,0x96645131F7DAC1797A6A5FF97EE45063,-8176339761331998108,'latest.jsonl',0,4,0,0x520E6FD737B7FE9CBC01201C25ADA421,1798721431420,NULL,0x7B226964223A202262222C202276223A20312C202278223A202266617220746F6F206C6F6E67227D,0x5B5D,40);
INSERT INTO `keylane_held` VALUES (6,'sequence',-1191286683589293913,'open','early','version 2 has not arrived',1798722216262,3,NULL,NULL,NULL,0x15FCEB49CD5339C8E2A974647830BE2B,0x61,0x61,0x6933,0xC85370176839F487EFF3270FA09A7E1E,-2839400149603488721,'sequence.jsonl',0,2,0,0x54B05C068C8735994863F90CE2B6782E,1798721431420,NULL,0x7B226964223A202261222C202276223A20337D,0x5B5D,19);
INSERT INTO `keylane_held` VALUES (7,'sequence',-1191286683589293913,'open','early','it is behind an earlier record of its key',1798722216262,4,NULL,NULL,NULL,0xFF1D512471AB507E660024E566B2D216,0x61,0x61,0x6934,0x4FDB438A6DB989440130DFA2C4F25EA5,-2839400149603488721,'sequence.jsonl',0,3,0,0x3C5C8F7EFC19AA8AB884324DBCD95678,1798721431420,NULL,0x7B226964223A202261222C202276223A20347D,0x5B5D,19);
INSERT INTO `keylane_held` VALUES (8,'every',-5441260650147342942,'open','late','version 3 was applied before it',1798722216560,NULL,NULL,NULL,NULL,0x09D1E0FD2B840F3DC98FCD235DFB2147,0x61,0x61,0x6932,0x34DC3375C83953A4333371F8CD503C85,-6531897345481559136,'every.jsonl',0,3,0,0xCF08692A33407AE23AB6CA711CAE95A4,1798721431420,NULL,0x7B226964223A202261222C202276223A20327D,0x5B5D,19);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_instances` (
  `pipeline` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `instance_id` bigint NOT NULL,
  `seen_at` bigint NOT NULL,
  `report` mediumtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`pipeline`,`instance_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_instances` VALUES ('fenced',7778273315346580573,1798722220996,'{\"host\":\"vm\",\"pid\":13489,\"state\":\"running\",\"cause\":null,\"owner\":-7684195348161782869,\"idle_at_revision\":null,\"unanswered_calls\":[]}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_offsets` (
  `pipeline` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `consumer_group` varbinary(1024) NOT NULL,
  `topic` varchar(255) COLLATE utf8mb4_bin NOT NULL,
  `partition_number` int NOT NULL,
  `topic_id` binary(16) NOT NULL,
  `next_offset` bigint NOT NULL,
  `leader_epoch` int DEFAULT NULL,
  `epoch_id` bigint NOT NULL,
  `reset_number` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`pipeline`,`consumer_group`,`topic`,`partition_number`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_pipelines` (
  `name` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `epoch` binary(16) NOT NULL,
  `terms` mediumtext COLLATE utf8mb4_bin NOT NULL,
  `real_epoch` binary(16) DEFAULT NULL,
  `min_writer` int NOT NULL DEFAULT '2',
  `created_in_format` int NOT NULL DEFAULT '1',
  `binding` mediumtext COLLATE utf8mb4_bin,
  `rules_revision` bigint NOT NULL DEFAULT '0',
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_pipelines` VALUES ('calls',0x1159F6E2470CDFA4666F726D61742032,'{\"key\":[\"value.id\",\"value.kind\"],\"version\":[\"value.at as timestamp\"],\"mode\":\"every\",\"id\":null}',0x1159F6E2470CDFA424E3A151072A3785,2,2,'{\"file\":\"calls.yaml\",\"input\":null,\"tables\":[],\"endpoints\":[\"127.0.0.1:19230 (URL digest 0a707f7e)\"]}',0);
INSERT INTO `keylane_pipelines` VALUES ('changes',0xEAFEF762362F0247666F726D61742032,'{\"key\":[\"value.id\"],\"version\":[\"source.position\"],\"mode\":\"latest\",\"id\":null}',0xEAFEF762362F0247AFD48E26A41376DE,2,2,'{\"file\":\"changes.yaml\",\"input\":null,\"tables\":[\"replica\"],\"endpoints\":[]}',0);
INSERT INTO `keylane_pipelines` VALUES ('every',0xB47CC24489A815A2666F726D61742032,'{\"key\":[\"value.id\"],\"version\":[\"value.v\"],\"mode\":\"every\",\"id\":null}',0xB47CC24489A815A20D1B59D1E4CB2B0D,2,2,'{\"file\":\"every.yaml\",\"input\":null,\"tables\":[\"events\"],\"endpoints\":[]}',0);
INSERT INTO `keylane_pipelines` VALUES ('fenced',0x33918F25AB7FB348666F726D61742032,'{\"key\":[\"value.id\"],\"version\":[\"value.v\"],\"mode\":\"latest\",\"id\":null}',0x33918F25AB7FB348B661AAD36A7CF8A4,2,2,'{\"file\":\"fenced.yaml\",\"input\":null,\"tables\":[],\"endpoints\":[\"127.0.0.1:19230\"]}',0);
INSERT INTO `keylane_pipelines` VALUES ('latest',0x312A29B508EAC119666F726D61742032,'{\"key\":[\"value.id\"],\"version\":[\"value.v\"],\"mode\":\"latest\",\"id\":null}',0x312A29B508EAC1193A88B19093F9682A,2,2,'{\"file\":\"latest.yaml\",\"input\":null,\"tables\":[\"profiles\"],\"endpoints\":[]}',0);
INSERT INTO `keylane_pipelines` VALUES ('sequence',0xEF77B312AF01C8A7666F726D61742032,'{\"key\":[\"value.id\"],\"version\":[\"value.v\"],\"mode\":\"sequence\",\"id\":null}',0xEF77B312AF01C8A77A4C83915DB710D5,2,2,'{\"file\":\"sequence.yaml\",\"input\":null,\"tables\":[\"steps\"],\"endpoints\":[]}',0);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_receipts` (
  `epoch_id` bigint NOT NULL,
  `guard_key` varbinary(128) NOT NULL,
  `receipt` binary(16) NOT NULL,
  `written_at` bigint DEFAULT NULL,
  `version` blob,
  `details` varbinary(41) NOT NULL,
  PRIMARY KEY (`epoch_id`,`guard_key`,`receipt`),
  KEY `by_age` (`epoch_id`,`written_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_receipts` VALUES (-5441260650147342942,0x61,0x15FCEB49CD5339C8E2A974647830BE2B,1798722216560,0x6933,0x0CA55A09F8C54133A00000000000000002000001A2CC26E77CC85370176839F487EFF3270FA09A7E1E);
INSERT INTO `keylane_receipts` VALUES (-5441260650147342942,0x61,0x409EF8876757A217C33CD6B3941329BB,1798722216560,0x6931,0x0CA55A09F8C54133A00000000000000001000001A2CC26E77CC71A716B0ED27B71585FB51F320867F9);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_resets` (
  `name` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `inherited` blob,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_resets` VALUES ('fenced',NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_rules` (
  `pipeline` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `rule_id` bigint NOT NULL,
  `rule` longtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`pipeline`,`rule_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_schema` (
  `version` int NOT NULL,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_schema` VALUES (2);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_seeds` (
  `name` varchar(100) COLLATE utf8mb4_bin NOT NULL,
  `source` mediumtext COLLATE utf8mb4_bin NOT NULL,
  `last_row` mediumtext COLLATE utf8mb4_bin NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `keylane_tickets` (
  `epoch_id` bigint NOT NULL,
  `transaction_id` bigint NOT NULL,
  `open_tickets` blob NOT NULL,
  PRIMARY KEY (`epoch_id`,`transaction_id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `keylane_tickets` VALUES (3715908559511204680,6088615619125348309,0x01);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `profiles` (
  `id` varchar(200) NOT NULL,
  `v` bigint DEFAULT NULL,
  `x` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  CONSTRAINT `short` CHECK ((length(`x`) < 9))
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `profiles` VALUES ('a',2,'é');
INSERT INTO `profiles` VALUES ('long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-long-',1,NULL);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `replica` (
  `id` varchar(9) NOT NULL,
  `v` bigint DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `replica` VALUES ('a',2);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `steps` (
  `id` varchar(9) DEFAULT NULL,
  `v` bigint DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `steps` VALUES ('a',1);
