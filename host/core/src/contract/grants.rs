//! The tables, servers and raw SQL that a plugin needs, or that a pipeline allows.

use crate::sql::TableName;

/// What a plugin asks to use, or what a pipeline allows the plugin to use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    pub tables: Vec<String>,
    pub raw_sql: bool,
    /// Whether `tables` may be created and altered.
    pub ddl: bool,
    pub hosts: Vec<String>,
    /// Redis servers, written as `hosts` are.
    pub redis: Vec<String>,
}

impl Grants {
    /// Whether everything in `needs` is granted.
    pub fn allows_all(&self, needs: &Self) -> bool {
        needs.tables.iter().all(|table| self.allows_table(table))
            && needs.hosts.iter().all(|host| self.allows_host(host))
            && needs.redis.iter().all(|server| has_server(&self.redis, server))
            && (self.raw_sql || !needs.raw_sql)
            && (self.ddl || !needs.ddl)
    }

    /// Whether `table` is granted. A `*` matches any text without a dot, so it never reaches another schema.
    pub fn allows_table(&self, table: &str) -> bool {
        let (schema, name) = TableName::split(table);
        self.tables.iter().any(|pattern| match (TableName::split(pattern), schema) {
            ((None, name_pattern), None) => matches(name_pattern, name),
            ((Some(schema_pattern), name_pattern), Some(schema)) => {
                matches(schema_pattern, schema) && matches(name_pattern, name)
            }
            _ => false,
        })
    }

    /// Whether a table with this `name` may be granted, in any schema and any letter case.
    pub fn may_allow_table_named(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.tables.iter().any(|pattern| matches(&TableName::parse(pattern).name.to_lowercase(), &name))
    }

    /// Whether `server`, a `host` or `host:port`, is granted. A host alone grants all of its ports.
    pub fn allows_host(&self, server: &str) -> bool {
        has_server(&self.hosts, server)
    }
}

fn has_server(granted: &[String], server: &str) -> bool {
    let host = server.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map(|(host, _)| host);
    let mut names = [server].into_iter().chain(host);
    names.any(|name| granted.iter().any(|granted| granted.eq_ignore_ascii_case(name)))
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.matches('.').count() == name.matches('.').count() && crate::text::matches_wildcards(pattern, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_allows_its_host_and_no_other() {
        let grants = Grants {
            hosts: ["API.example", "db.example:80", "[::1]"].map(String::from).into(),
            ..Grants::default()
        };
        for server in ["api.example", "api.example:8443", "db.example:80", "[::1]:80"] {
            assert!(grants.allows_host(server), "{server}");
        }
        for server in
            ["db.example", "db.example:81", "x.api.example:80", "api.example.x:80", "api.example:1@x:80"]
        {
            assert!(!grants.allows_host(server), "{server}");
        }
    }

    #[test]
    fn a_pattern_allows_only_the_tables_that_it_names() {
        let allows = |pattern: &str, table| {
            Grants { tables: vec![pattern.into()], ..Grants::default() }.allows_table(table)
        };
        for (pattern, table) in [
            ("t", "t"),
            ("*", "t"),
            ("r_*", "r_*"),
            ("s.a*b*c", "s.a_b_c"),
            ("*.*", "s.t"),
            (r#""a.*""#, r#""a.b""#),
        ] {
            assert!(allows(pattern, table), "{pattern} {table}");
        }
        for (pattern, table) in [
            ("t", "tt"),
            ("*", "s.t"),
            ("r_*", "*"),
            ("s.*", "x.t"),
            ("a*a", "a"),
            ("a*b*c", "ac"),
            ("*", r#""a.b""#),
            ("*.*", r#""a.b""#),
        ] {
            assert!(!allows(pattern, table), "{pattern} {table}");
        }
    }
}
