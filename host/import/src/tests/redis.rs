use super::*;

const JCUSTENBORDER: &str = "name=cache
    connector.class=com.github.jcustenborder.kafka.connect.redis.RedisSinkConnector
    topics=users
";

const OFFICIAL: &str = "name=cache
    connector.class=com.redis.kafka.connect.RedisSinkConnector
    topics=users
    key.converter=org.apache.kafka.connect.storage.StringConverter
    redis.type=HASH
";

const LENSES: &str = "name=cache
    connector.class=io.lenses.streamreactor.connect.redis.sink.RedisSinkConnector
    topics=users
    connect.redis.host=cache
    connect.redis.password=hunter2
";

#[test]
fn jcustenborders_sink_sets_bytes_in_database_1() {
    translate(JCUSTENBORDER, "")
        .expect(&[
            "format: raw",
            "url: 'redis://localhost:6379/1'",
            "name: '{key}'",
            "key: [key]",
            "type: string",
        ])
        .expect_no("tombstones");
    translate(JCUSTENBORDER, "redis.hosts=a:1,b:2\nredis.database=3").expect(&["url: 'redis://a:1/3'"]);
    let more =
        "redis.hosts=a:1, b:2\nredis.client.mode=Cluster\nredis.ssl.enabled=true\nredis.password=hunter2
        redis.ssl.truststore.path=/etc/trust.jks\nredis.ssl.truststore.password=hunter2";
    translate(JCUSTENBORDER, more)
        .expect(&["url: 'rediss://a:1,b:2'", "redis:", "password: '${REDIS_PASSWORD}'", "ca: '${REDIS_CA}'"])
        .expect_no("hunter2");
    expect_refused(
        JCUSTENBORDER,
        &[
            ("value.converter=JsonConverter", "value.converter"),
            ("redis.charset=UTF-16", "redis.charset"),
            ("redis.hosts=:hunter2@cache", "redis.hosts"),
        ],
    );
}

#[test]
fn a_name_is_the_keyspace_the_separator_and_the_key() {
    translate(OFFICIAL, "redis.key.ttl=-1")
        .expect(&["url: 'redis://localhost:6379'", "name: '{topic}:{key}'", "type: hash", "write: merge"])
        .expect_no("ttl:")
        .expect_no("tombstones");
    for (more, line) in [
        ("redis.keyspace=app_${topic}\nredis.separator=/", "name: 'app_{topic}/{key}'"),
        ("redis.keyspace={${topic}}\nredis.separator=", "name: '{{topic}}{key}'"),
        ("redis.keyspace=", "name: '{key}'"),
        ("redis.key=", "name: '{key}'"),
        ("redis.key=user", "name: 'user:{key}'"),
        ("redis.key.ttl=90", "ttl: '90s'"),
        ("redis.type=STRING\nvalue.converter=ByteArrayConverter", "type: string"),
        ("redis.type=\nredis.command=SET\nvalue.converter=StringConverter", "tombstones: ignore"),
    ] {
        translate(OFFICIAL, more).expect(&[line]);
    }
}

#[test]
fn credentials_leave_the_uri() {
    translate(OFFICIAL, "redis.uri=rediss://app:hunter2@cache:6380/2")
        .expect(&[
            "url: 'rediss://cache:6380/2'",
            "username: '${REDIS_USERNAME}'",
            "password: '${REDIS_PASSWORD}'",
        ])
        .expect_no("hunter2");
    for credentials in ["hunter2", ":hunter2", ":a/hunter2@b"] {
        translate(OFFICIAL, &format!("redis.uri=redis://{credentials}@cache\nredis.tls=true"))
            .expect(&["url: 'rediss://cache'", "password: '${REDIS_PASSWORD}'"])
            .expect_no("hunter2")
            .expect_no("username");
    }
    translate(
        OFFICIAL,
        "redis.host=cache\nredis.port=1\nredis.username=app\nredis.password=hunter2\nredis.cacert=/ca.pem",
    )
    .expect(&["url: 'redis://cache:1'", "username: app", "ca: '${REDIS_CA}'"])
    .expect_no("hunter2");
    translate(OFFICIAL, "redis.uri=${env:CACHE}").expect(&["url: '${CACHE}'"]);
}

#[test]
fn other_types_and_names_are_refused() {
    expect_refused(
        OFFICIAL,
        &[
            ("redis.type=", "redis.type"),
            ("redis.type=SET", "redis.type"),
            ("redis.type=JSON", "redis.type"),
            ("redis.type=\nredis.command=XADD", "redis.command"),
            ("redis.type=STRING", "value.converter"),
            ("value.converter=StringConverter", "value.converter"),
            ("redis.port=$PORT", "redis.port"),
            ("redis.keyspace={key}", "redis.keyspace"),
            ("redis.uri=redis-sentinel://a:26379#main", "redis.uri"),
            ("redis.uri=redis://cache?database=2", "redis.uri"),
            (
                "transforms=a\ntransforms.a.type=org.apache.kafka.connect.transforms.ValueToKey\ntransforms.a.fields=id",
                "key.converter",
            ),
        ],
    );
}

#[test]
fn managed_sinks_use_database_0() {
    let managed = |more: &str| translate("name=cache\ntopics=users\nredis.password=hunter2", more);
    managed("connector.class=RedisSink\ninput.data.format=BYTES\nredis.hostname=cache\nredis.portnumber=1\nredis.ssl.mode=enabled")
        .expect(&["format: raw", "url: 'rediss://cache:1/0'", "name: '{key}'"])
        .expect_no("hunter2");
    managed(
        "connector.class=RedisKafkaSink\nredis.host=cache\nredis.port=1\nredis.database=2\nredis.type=HASH",
    )
    .expect(&["format: json", "url: 'redis://cache:1/2'", "name: '{topic}:{key}'"])
    .expect_no("hunter2");
}

#[test]
fn kcql_gives_a_prefix_and_the_fields_of_the_name() {
    let kcql = |query: &str| translate(LENSES, &format!("connect.redis.kcql={query}"));
    kcql("INSERT INTO user- SELECT * FROM users PK shop, id TTL = 60")
        .expect(&[
            "url: 'redis://cache:6379'",
            "name: 'user-{value.shop}.{value.id}'",
            "type: string",
            "ttl: '60s'",
        ])
        .expect_no("hunter2");
    kcql("SELECT id, name FROM users PK id").expect(&["- keep: [id, name]", "name: '{value.id}'"]);
    kcql("INSERT INTO u: SELECT * FROM users PK id; INSERT INTO s: SELECT * FROM shops PK id\ntopics=users,shops")
        .expect(&["- route: { match: shops, to: 's:' }", "name: '{topic}{value.id}'"]);
    for query in
        ["SELECT * FROM users", "SELECT * FROM shops PK id", "SELECT * FROM users PK id STOREAS SortedSet"]
    {
        assert_eq!(kcql(query).settings(NoteKind::Refused), ["connect.redis.kcql"], "{query}");
    }
}
