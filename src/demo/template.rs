//! Fills in the scripts' texts.
//!
//! | Placeholder | Becomes |
//! |---|---|
//! | `{{name}}` | One of the variable's values, the same throughout a session |
//! | `{{?name}}` | One of its values, chosen afresh |
//! | `{{12*name}}` | Twelve lines, each chosen afresh |
//! | `{{10-99}}` | A number in that range |
//!
//! Any other placeholder stays as it is, for the caller to fill.

use std::collections::HashMap;

use fastrand::Rng;

use super::script::Variables;

pub struct Templates<'a> {
    variables: [&'a Variables; 2],
    chosen: HashMap<String, String>,
    random: Rng,
}

impl<'a> Templates<'a> {
    pub fn new(variables: [&'a Variables; 2], random: Rng) -> Self {
        Self { variables, chosen: HashMap::new(), random }
    }

    pub fn fill_one_of(&mut self, templates: &[String]) -> String {
        let template = self.random.choice(templates);
        self.fill(template.map_or("", String::as_str))
    }

    pub fn fill(&mut self, mut template: &str) -> String {
        let mut text = String::new();
        while let Some((before, rest)) = template.split_once("{{")
            && let Some((placeholder, after)) = rest.split_once("}}")
        {
            text += before;
            text += &self.value_of(placeholder).unwrap_or_else(|| ["{{", placeholder, "}}"].concat());
            template = after;
        }
        text + template
    }

    fn value_of(&mut self, placeholder: &str) -> Option<String> {
        if let Some((low, high)) = placeholder.split_once('-') {
            return Some(self.random.u64(low.parse::<u64>().ok()?..=high.parse().ok()?).to_string());
        }
        if let Some((count, name)) = placeholder.split_once('*') {
            let lines: Option<Vec<String>> =
                (0..count.parse().ok()?).map(|_: u32| self.choose(name)).collect();
            return Some(lines?.join("\n"));
        }
        if let Some(name) = placeholder.strip_prefix('?') {
            return self.choose(name);
        }
        if !self.chosen.contains_key(placeholder) {
            let value = self.choose(placeholder)?;
            self.chosen.insert(placeholder.to_owned(), value);
        }
        self.chosen.get(placeholder).cloned()
    }

    fn choose(&mut self, name: &str) -> Option<String> {
        let values = self.variables.into_iter().find_map(|variables| variables.get(name))?;
        Some(self.fill_one_of(values))
    }
}
