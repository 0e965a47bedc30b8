//! Splits a Markdown page into prose and fenced code blocks.

pub struct Page {
    /// The lines outside code blocks.
    prose: Vec<String>,
    pub blocks: Vec<CodeBlock>,
}

pub struct CodeBlock {
    /// The last heading before the block.
    pub heading: String,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn read(path: &std::path::Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let mut page = Self { prose: Vec::new(), blocks: Vec::new() };
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let Some(language) = line.trim_start().strip_prefix("```") else {
                page.prose.push(line.to_owned());
                continue;
            };
            let body = lines.by_ref().take_while(|line| line.trim() != "```");
            page.blocks.push(CodeBlock {
                heading: page.headings().last().unwrap_or_default().to_owned(),
                language: language.to_owned(),
                text: body.flat_map(|line| [line, "\n"]).collect(),
            });
        }
        page
    }

    fn headings(&self) -> impl Iterator<Item = &str> {
        self.prose.iter().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim())
    }

    /// Derives each heading's anchor as GitHub does.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        self.headings().any(|heading| {
            let mut slug = heading.to_lowercase().replace(' ', "-");
            slug.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
            slug == anchor
        })
    }

    /// The targets of inline links and images.
    pub fn link_targets(&self) -> impl Iterator<Item = &str> {
        let after_labels = self.prose.iter().flat_map(|line| line.split("](").skip(1));
        after_labels.filter_map(|rest| Some(rest.split_once(')')?.0))
    }

    /// The text between backticks.
    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.iter().flat_map(|line| line.split('`').skip(1).step_by(2))
    }
}
