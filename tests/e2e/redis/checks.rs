//! What `validate` says about the settings and the server, and the advice that it gives.

use keylane_harness::{Event, Topic, Valkey};
use serde_json::{Value, json};

use super::{caching, events};

#[test]
fn settings_that_lose_keys_get_a_warning_and_a_replay_restores_the_keys() {
    let mut server =
        Valkey::start(&["--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", "SETTINGS"]);
    let topic = Topic::new(2);
    let (_database, pipeline) = caching(&server.url);
    let pipeline = pipeline.reading(&topic);
    let validate = || {
        let finished = pipeline.command("validate {}").expect(0, "");
        finished.stdout + &finished.stderr
    };
    let output = validate();
    for words in ["`maxmemory-policy allkeys-lru`", "`appendonly yes`", "`keylane replay`"] {
        assert!(output.contains(words), "{output}");
    }
    assert_eq!(server.client().run(&["DBSIZE"]), 0);

    topic.send(events(0..20, 2).chain(events(0..10, 1)).chain(events(5..10, 3)));
    pipeline.catch_up();
    topic.send([Event::tombstone(json!({ "id": 0 }))]);
    pipeline.catch_up();
    let contents = |server: &Valkey| {
        let redis = server.client();
        Vec::from_iter(redis.keys("u:*").iter().map(|key| redis.hash(key)))
    };
    let before = contents(&server);
    assert_eq!(before.len(), 19);
    server.restart();
    assert_eq!(contents(&server), []);
    pipeline.command("replay {} --from 2000-01-01T00:00:00Z").expect(0, "");
    assert_eq!(contents(&server), before);

    let redis = server.client();
    redis.run(&["SETTINGS", "SET", "maxmemory-policy", "noeviction", "appendonly", "yes"]);
    assert!(!validate().contains("keylane replay"));
    redis.run(&["ACL", "SETUSER", "default", "-info"]);
    assert!(validate().contains("can't check Redis's eviction and persistence"));
}

#[test]
fn wrong_settings_are_refused_before_any_connection() {
    let (_database, pipeline) = caching("redis://127.0.0.1:1");
    let wrong = json!({
        "url": "redis://127.0.0.1:1", "key": ["value.id"], "version": ["value.v"],
        "name": "u:{id}", "mode": "every", "type": "list", "ttl": 60, "password": "hunter2",
    });
    let pipeline = pipeline.set("plugin/config", wrong);
    let errors = pipeline.command("validate {}").expect(2, "").stderr;
    for words in [
        "`name` needs a selector",
        "`mode` must be latest",
        "`type` must be one of hash, string",
        "`ttl` must be a time with its unit",
        "move `password` to the pipeline's own section `redis`",
    ] {
        assert!(errors.contains(words) && !errors.contains("hunter2"), "{errors}");
    }

    let (_database, mut pipeline) = caching("");
    for (url, words) in [
        (json!("u:hunter2@127.0.0.1:1"), "must start with redis://"),
        (json!("redis://127.0.0.1:1?password=hunter2"), "takes no parameters"),
        (Value::Null, "`url` is missing"),
    ] {
        pipeline = pipeline.config("url", url);
        assert!(!pipeline.command("validate {}").expect(2, words).stderr.contains("hunter2"));
    }
}
