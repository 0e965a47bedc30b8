//! Follows a selector back through the steps, to find which steps and which parts of a message feed it.

use super::mask::Mask;
use super::path::FieldPath;
use super::route::NAMES;
use super::{Action, Step, StepProblem, When};
use crate::contract::selector::{Selector, SourceField};

/// The most parts of a message that one selector may depend on.
const MAX_INPUTS: usize = 1_000;

/// In a flattened name, only this many separators are taken for a level of nesting.
const MAX_SEPARATORS: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Input {
    pub selector: Selector,
    /// False if it feeds the selector only in unusual records, such as one that has a field's new name already.
    pub is_usual: bool,
}

#[derive(Default)]
pub(super) struct Lineage {
    /// The parts of the message as it was sent.
    pub inputs: Vec<Input>,
    /// The index of each step that feeds the selector, with the part of the step that does.
    pub steps: Vec<(usize, String)>,
    /// The index of each custom step, with a field that it must not change.
    pub guarded: Vec<(usize, Vec<String>)>,
    /// A step after which the selector can't tell records apart.
    pub problem: Option<StepProblem>,
}

/// What one step does to one input.
#[derive(Default)]
struct Effect {
    /// The inputs before the step, other than the same one.
    sources: Vec<Input>,
    /// The parts of the step that affect the input.
    parts: Vec<String>,
    fate: Fate,
}

/// What happens to the value that the input had before the step.
#[derive(Default, PartialEq, Eq)]
enum Fate {
    #[default]
    Kept,
    KeptIfUnusual,
    Replaced,
    Removed,
    Erased,
}

impl Lineage {
    pub fn of(selector: &Selector, steps: &[Step]) -> Self {
        let mut lineage = Self { inputs: vec![usual(selector.clone())], ..Self::default() };
        let mut is_set = false;
        for (index, step) in steps.iter().enumerate().rev() {
            let problem =
                |verb| Some(step.problem(format!("the step {verb} `{selector}`, which the contract reads")));
            let mut is_removed = false;
            for input in std::mem::take(&mut lineage.inputs) {
                if let (Action::Use(_), Selector::Value(path)) = (&step.action, &input.selector) {
                    lineage.guarded.push((index, path.clone()));
                }
                let Effect { sources, parts, fate } = effect(&step.action, &input.selector);
                for source in sources {
                    lineage.add(Input { is_usual: source.is_usual && input.is_usual, ..source });
                }
                if !parts.is_empty() {
                    step.when.filter.selectors().for_each(|selector| lineage.add(usual(selector.clone())));
                }
                let described = |part| (index, format!("{} {part}{}", step.name(), condition(&step.when)));
                lineage.steps.extend(parts.into_iter().map(described));
                match fate {
                    Fate::Erased => lineage.problem = problem("gives every record the same"),
                    _ if !step.when.is_always() => lineage.add(input),
                    Fate::Kept => lineage.add(input),
                    Fate::KeptIfUnusual => lineage.add(Input { is_usual: false, ..input }),
                    Fate::Replaced => is_set = true,
                    Fate::Removed => is_removed = true,
                }
            }
            if is_removed && !is_set && lineage.inputs.is_empty() {
                lineage.problem = problem("leaves the record without");
            }
            if lineage.inputs.len() > MAX_INPUTS {
                lineage.problem = problem("has too many ways to give");
                break;
            }
        }
        lineage
    }

    fn add(&mut self, input: Input) {
        match self.inputs.iter_mut().find(|known| known.selector == input.selector) {
            Some(known) => known.is_usual |= input.is_usual,
            None => self.inputs.push(input),
        }
    }
}

/// This spelling is saved in stores, so it must never change.
pub(super) fn condition(when: &When) -> String {
    let conditions = when.filter.0.iter().map(ToString::to_string);
    let mut conditions: Vec<_> =
        conditions.chain(when.tombstone.map(|is| format!("tombstone {is}"))).collect();
    conditions.sort();
    conditions.iter().map(|condition| format!(" when {condition}")).collect()
}

fn usual(selector: Selector) -> Input {
    Input { selector, is_usual: true }
}

/// The inputs for `rest` inside the field `outer`.
fn inside(outer: &FieldPath, rest: &[String]) -> impl Iterator<Item = Input> {
    let input = move |(index, form): (usize, &[String])| Input {
        selector: Selector::Value([form, rest].concat()),
        is_usual: index == 0,
    };
    outer.forms().enumerate().map(input)
}

fn effect(action: &Action, selector: &Selector) -> Effect {
    let mut effect = Effect::default();
    let Selector::Value(path) = selector else {
        if let Action::Route(route) = action {
            let is_in_key =
                *selector == Selector::Source(SourceField::Key) && NAMES[1..].contains(route.selector());
            effect.parts.extend((is_in_key || selector == route.selector()).then(|| route.to_string()));
        }
        return effect;
    };
    match action {
        Action::Rename(pairs) => {
            let is_moved = pairs.iter().any(|(old, _)| old.strip_from(path).is_some());
            effect.fate = if is_moved { Fate::Removed } else { Fate::Kept };
            for (old, new) in pairs {
                if let Some(rest) = path.strip_prefix(new.names()) {
                    effect.sources.extend(inside(old, rest));
                    effect.fate = if is_moved { Fate::Removed } else { Fate::KeptIfUnusual };
                } else if new.names().starts_with(path) {
                    effect.sources.extend(inside(old, &[]));
                } else {
                    continue;
                }
                effect.parts.push(format!("{old}: {new}"));
            }
        }
        Action::Cast(casts) => {
            let feeding = casts.iter().filter(|(field, _)| field.overlaps(path));
            for (field, cast) in feeding {
                effect.parts.push(format!("{field}: {cast}"));
                // The selector may read a field of the JSON text that the step parses.
                effect.sources.extend(inside(field, &[]));
            }
        }
        Action::Mask(masks) => {
            for (field, mask) in masks.iter().filter(|(field, _)| field.strip_from(path).is_some()) {
                match mask {
                    Mask::Hash(hash) => effect.parts.push(format!("{field}: {hash}")),
                    Mask::Constant(_) | Mask::Empty => effect.fate = Fate::Erased,
                }
            }
        }
        Action::Drop(fields) if fields.iter().any(|field| field.strip_from(path).is_some()) => {
            effect.fate = Fate::Removed
        }
        Action::Keep(fields) if !fields.iter().any(|field| field.overlaps(path)) => {
            effect.fate = Fate::Removed
        }
        Action::Set(fields) => {
            // A later entry of the step may copy an earlier one.
            let mut wanted = vec![path.clone()];
            for (field, value) in fields.iter().rev() {
                let Some(rest) = wanted.iter().find_map(|path| path.strip_prefix(field.names())) else {
                    continue;
                };
                let source = match value.selector() {
                    Some(Selector::Value(source)) => Some(Selector::Value([&source[..], rest].concat())),
                    other => other.cloned(),
                };
                wanted.retain(|path| !path.starts_with(field.names()));
                match source {
                    Some(Selector::Value(source)) => wanted.push(source),
                    other => effect.sources.extend(other.map(usual)),
                }
                effect.parts.push(format!("{field}: {value}"));
                effect.fate = Fate::Replaced;
            }
            if effect.fate == Fate::Replaced {
                effect.sources.extend(wanted.into_iter().map(Selector::Value).map(usual));
            }
        }
        // A flat name has one value or none, so adding or removing this step can't give a record another key.
        Action::Flatten(separator) if let [name] = &path[..] => {
            let nested = nestings(name, separator).into_iter().filter(|names| names.len() > 1);
            effect
                .sources
                .extend(nested.map(|names| Input { selector: Selector::Value(names), is_usual: false }));
        }
        Action::Extract(field) => {
            effect = Effect {
                sources: inside(field, path).collect(),
                parts: vec![field.to_string()],
                fate: Fate::Removed,
            };
        }
        Action::Wrap(name) => {
            effect.fate = Fate::Removed;
            if path.first().is_none_or(|first| first == name) {
                effect.sources.push(usual(Selector::Value(path.iter().skip(1).cloned().collect())));
                effect.parts.push(name.clone());
            }
        }
        _ => {}
    }
    effect
}

/// Each path that flattens to `name`.
fn nestings(name: &str, separator: &str) -> Vec<Vec<String>> {
    let mut pieces = name.splitn(MAX_SEPARATORS + 1, separator);
    let mut paths = vec![Vec::from_iter(pieces.next().map(str::to_owned))];
    for piece in pieces {
        let nested: Vec<_> = paths.iter().map(|path| [&path[..], &[piece.to_owned()][..]].concat()).collect();
        paths.iter_mut().filter_map(|path| path.last_mut()).for_each(|last| last.extend([separator, piece]));
        paths.extend(nested);
    }
    paths
}
