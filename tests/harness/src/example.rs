//! A folder of `examples/`, with its own database and topic.

use std::path::Path;

use crate::{Database, Endpoint, Finished, Project, Server, Topic};

pub struct Example {
    /// A copy, so that building leaves nothing in the repository.
    pub project: Project,
    pub database: Database,
    pub topic: Topic,
}

impl Example {
    pub fn new(binary: &'static str, name: &str, scratch: &Path) -> Self {
        let database = Database::new(Server::usual());
        let topic = Topic::new(3);
        let source = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")).join(name);
        let project = Project::copy(binary, &source, database.folder(), scratch)
            .with("MYSQL_URL", &database.url)
            .with("TOPIC", &topic.name);
        let schemas = [format!("schema.{}.sql", database.server.name()), "schema.sql".to_owned()];
        if let Some(schema) = schemas.iter().find(|name| project.folder.join(name).exists()) {
            database.run(&project.read(schema));
        }
        Self { project, database, topic }
    }

    pub fn calling(self, endpoint: &Endpoint) -> Self {
        Self {
            project: self.project.with("WEBHOOK_URL", &endpoint.url).with("SERVER_URL", &endpoint.url),
            ..self
        }
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn keylane(&self, words: &str) -> Finished {
        self.project.keylane(words).expect(0, "")
    }

    /// Sends the example's sample events, and runs its pipeline until it has caught up.
    pub fn run(&self) {
        self.keylane("produce pipeline.yaml events.jsonl");
        self.keylane("validate pipeline.yaml");
        self.keylane("run pipeline.yaml --until-caught-up");
    }

    /// Asserts that the query returns the rows of the README's table.
    pub fn expect_rows(&self, query: &str) {
        self.expect_shown(self.database.rows(query));
    }

    pub fn expect_shown(&self, rows: Vec<String>) {
        let readme = self.project.read("README.md");
        let shown = readme
            .lines()
            .filter(|line| line.starts_with('|'))
            .skip(2)
            .map(|line| line.trim_matches(['|', ' ']).replace(" | ", "|"));
        assert_eq!(rows, shown.collect::<Vec<_>>());
    }
}
