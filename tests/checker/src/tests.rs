//! Bad histories, each next to the most similar good history. An event is written `3`, or `3/1` with a
//! content.

use super::Promise::{Every, EveryId, Latest, Sequence};
use super::Reason::{Conflict, Early, Failed, Invalid, Late, Lost, Waiting};
use super::*;

fn events<T: FromIterator<Event>>(words: &str) -> T {
    let event = |word: &str| {
        let (version, content) = word.split_once('/').unwrap_or((word, "0"));
        Event { key: "a".into(), version: version.parse().unwrap(), content: content.parse().unwrap() }
    };
    words.split_whitespace().map(event).collect()
}

fn history(promise: Promise, sent: &str, effects: &str) -> History {
    let sent = events::<Vec<_>>(sent).into_iter().map(|event| (event, 0)).collect();
    History { promise, sent, effects: events(effects), ..History::default() }
}

impl History {
    fn holding(mut self, words: &str, reason: Reason) -> Self {
        self.held.extend(events::<Vec<_>>(words).into_iter().map(|event| (event, reason)));
        self
    }

    fn with_bad(self, words: &str) -> Self {
        Self { bad: events(words), ..self }
    }

    #[track_caller]
    fn expect(&self, violations: &str) {
        assert_eq!(show(self.check()), violations);
    }
}

fn show(violations: Vec<Violation>) -> String {
    violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn versions_rise_and_happen_once() {
    history(Latest, "1 2 3", "1 3").expect("");
    history(Latest, "1 2 3", "3 1 2").expect("a:1 is Backward { after: 3 }; a:2 is Backward { after: 3 }");
    history(Latest, "1 2 3 3", "3 3").expect("a:3 is Repeated");
    history(Latest, "3 3/1", "3 3/1").expect("a:3/1 is Repeated");
    history(Latest, "1 2 3", "0 3").expect("a:0 is NeverSent");
    history(Latest, "3", "3/1").expect("a:3/1 is NeverSent");
}

#[test]
fn calls_for_one_key_never_overlap() {
    History { overlapping: events("2"), ..history(Every, "1 2", "1 2") }.expect("a:2 is Overlapping");
}

#[test]
fn keys_are_checked_separately() {
    let mut history = history(Every, "1 2", "1 2");
    history.sent.push((("b".to_owned(), 1).into(), 0));
    history.expect("b:1 is Lost");
    history.effects.push(("b".to_owned(), 1).into());
    history.expect("");
}

#[test]
fn what_is_lost_depends_on_the_promise() {
    history(Latest, "1 2 3", "1 2").expect("a:3 is Lost");
    history(Latest, "1 2", "").holding("2", Failed).with_bad("2").expect("a:1 is Lost");
    history(Every, "1 2 2 3", "1 3").expect("a:2 is Lost");
    History { dropped: events("2"), ..history(Every, "1 2 3", "1 3") }.expect("");
}

#[test]
fn a_conflict_may_not_vanish() {
    let holding = |sent, effects| History { holds_conflicts: true, ..history(Every, sent, effects) };
    holding("1 1/1", "1").expect("a:1/1 is Lost");
    holding("1 1/1", "1").holding("1/1", Conflict).expect("");
    holding("1 2 1/1", "1 2").expect("");
    history(Every, "1 1/1", "1").expect("");
}

#[test]
fn an_id_takes_effect_once_at_whichever_version() {
    history(EveryId, "1/7 2/8 3/7", "2/8 3/7").expect("");
    history(EveryId, "1/7 2/8 3/7", "1/7 2/8 3/7").expect("a:3/7 is Repeated");
    history(EveryId, "1/7 2/8 3/7", "1/7").expect("a:2/8 is Lost");
}

#[test]
fn a_sequence_passes_a_gap_only_if_an_operator_skips_it() {
    history(Sequence, "1 3", "1 3").expect("a:3 is Premature { missing: 2 }");
    history(Sequence, "2", "2").expect("a:2 is Premature { missing: 1 }");
    History { dropped: events("2"), ..history(Sequence, "1 3", "1 3") }.expect("");
}

#[test]
fn a_held_record_needs_its_cause() {
    history(Sequence, "1 3", "1").holding("3", Early).expect("");
    history(Sequence, "1 3 2", "1 2").holding("3", Early).expect("a:3 is Stuck(Early)");
    history(Every, "1 2", "").holding("1", Failed).holding("2", Waiting).with_bad("1").expect("");
    history(Every, "1 2", "1").holding("2", Waiting).expect("a:2 is Stuck(Waiting)");
    history(Every, "1", "").holding("1", Failed).expect("a:1 is Stuck(Failed)");
    history(Latest, "1 2", "2").holding("1", Failed).with_bad("1").expect("a:1 is Stuck(Failed)");
    history(Latest, "1", "").holding("1", Invalid).with_bad("1").expect("");
    history(Latest, "1", "").holding("1", Invalid).expect("a:1 is Stuck(Invalid)");
    history(Latest, "1 1/1", "1").holding("1/1", Conflict).expect("");
    history(Latest, "1 1", "1").holding("1", Conflict).expect("a:1 is Stuck(Conflict)");
}

#[test]
fn an_event_that_was_sent_in_order_may_not_be_held_as_late() {
    history(Every, "2 1", "2").holding("1", Late).expect("");
    history(Every, "1 2 1", "1 2").holding("1", Late).expect("a:1 is Stuck(Late)");
    let mut history = history(Every, "1 2", "2").holding("1", Late);
    history.expect("a:1 is Stuck(Late)");
    history.sent[1].1 = 1;
    history.expect("");
}

#[test]
fn forcing_waives_order_and_nothing_else() {
    let forced = |effects| History { forced: events("1 2/1"), ..history(Every, "2 1 2/1", effects) };
    forced("2 1 2/1").expect("");
    forced("2 1 1").expect("a:1 is Repeated");
    forced("2").expect("a:1 is Lost");
}

#[test]
fn the_target_ends_with_the_last_effect() {
    let ending = |version: Option<u64>| History {
        state: Some(version.map(|version| ("a".to_owned(), version)).into_iter().collect()),
        ..history(Latest, "1 2", "1 2")
    };
    ending(Some(2)).expect("");
    ending(Some(1)).expect("a:2 is WrongState { found: Some(1) }");
    ending(None).expect("a:2 is WrongState { found: None }");
}

#[test]
fn a_replay_applies_holds_and_releases_nothing() {
    let before = history(Every, "2 1", "2").holding("1", Late);
    assert_eq!(before.check_replay(&before), []);
    for (after, event) in [
        (history(Every, "2 1", "2 2").holding("1", Late), 2),
        (history(Every, "2 1", "2").holding("1 1", Late), 1),
        (history(Every, "2 1", "2"), 1),
    ] {
        assert_eq!(show(before.check_replay(&after)), format!("a:{event} is ChangedByReplay"));
    }
}

#[test]
fn only_a_repeat_that_is_next_and_has_the_same_token_is_excused() {
    let calls = events::<Vec<_>>("1 1 1 2 1").into_iter().zip(["x", "x", "y", "z", "y"].map(String::from));
    assert_eq!(without_repeats(calls), events::<Vec<_>>("1 1 2 1"));
}

#[test]
fn a_row_is_removed_by_a_newer_delete_and_stays_removed() {
    let table = |sent, deletes, writes, removed, row: Option<u64>| {
        let state = Some(row.map(|version| ("a".to_owned(), version)).into_iter().collect());
        History { state, ..history(Latest, sent, writes) }.with_deletes(&events(deletes), &events(removed))
    };
    table("1 2 3", "2", "1 3", "1", Some(3)).expect("");
    table("1 2 3", "2", "1 3", "", Some(3)).expect("");
    table("1 2 3", "2 3", "1", "1", None).expect("");
    table("1 2", "2", "", "", None).expect("");
    table("1 2", "2", "1", "", Some(1)).expect("a:2 is Lost");
    table("1 2 3", "2", "1", "1", None).expect("a:3 is Lost");
    table("1 2 3", "3", "1 2", "1", Some(2)).expect("a:2 is Backward { after: 3 }");
    assert_eq!(table("1 2", "1", "2", "2", None).check()[0].fault, Fault::NeverSent);
}

#[test]
fn only_a_missed_event_may_be_lost_and_it_blocks_its_key_unless_the_target_is_fenced() {
    let missing = |is_fenced| History { missed: events("2"), is_fenced, ..history(Latest, "1 2 3", "1") };
    missing(false).holding("2", Lost).holding("3", Waiting).expect("");
    missing(true).holding("2", Lost).holding("3", Waiting).expect("a:3 is Stuck(Waiting)");
    missing(false).holding("3", Waiting).expect("a:3 is Stuck(Waiting)");
    missing(false).holding("3", Lost).expect("a:3 is Stuck(Lost)");
    missing(true).holding("2", Lost).expect("a:3 is Lost");

    let failed =
        History { missed: events("2"), ..history(Latest, "1 2", "2") }.holding("1", Failed).with_bad("1");
    failed.expect("a:1 is Stuck(Failed)");
    failed.holding("2", Lost).expect("");
}

#[test]
fn an_event_below_a_missed_one_is_a_conflict_only_at_a_fenced_target() {
    let missing = |is_fenced| History { missed: events("2"), is_fenced, ..history(Latest, "2 1 3", "3") };
    missing(true).holding("1", Conflict).expect("");
    missing(false).holding("1", Conflict).expect("a:1 is Stuck(Conflict)");
    missing(true).holding("3", Conflict).expect("a:3 is Stuck(Conflict)");
}

#[test]
fn a_missed_event_leaves_a_gap_that_a_sequence_may_not_pass() {
    let missing = |effects| History { missed: events("2"), ..history(Sequence, "1 2 3", effects) };
    missing("1").holding("3", Early).expect("");
    missing("1 3").expect("a:3 is Premature { missing: 2 }");
}

#[test]
fn outcomes_agree_with_the_target() {
    let counted = |applied, outdated| History {
        counted_applied: events(applied),
        counted_outdated: events(outdated),
        dropped: events("3"),
        ..history(Latest, "1 2 3", "2")
    };
    counted("2", "1").expect("");
    counted("1 2", "").expect("a:1 is NotApplied");
    counted("2", "1 3").expect("a:3 is NotOutdated");
}

#[test]
fn a_merge_keeps_the_fields_of_each_event_that_was_sent_in_order() {
    // Version 1 sets `x` and `y`, version 2 sets `x`, and version 3 is a delete.
    let merged = |sent, effects, marked, document: &[(char, u64)]| {
        let fields = events::<Vec<_>>("1 2").into_iter().zip(["xy", "x"].map(|set| set.chars().collect()));
        let documents = [("a".to_owned(), document.iter().copied().collect())].into();
        let merges = Merges { fields: fields.collect(), marked_partial: events(marked), documents };
        History { merges: Some(merges), ..history(Latest, sent, effects) }
    };
    merged("1 2", "1 2", "", &[('x', 2), ('y', 1)]).expect("");
    merged("1 2", "2", "", &[('x', 2)]).expect("a:1 is FieldLost('y')");
    merged("2 1", "2", "", &[('x', 2)]).expect("");
    merged("1 2 3", "3", "", &[]).expect("");

    let after_failure = |history| History { correctable: events("1"), ..history }.with_bad("1");
    after_failure(merged("1 2", "2", "", &[('x', 2)])).expect("");
    after_failure(merged("1 2", "2", "2", &[('x', 2)])).expect("a:1 is FieldLost('y')");
    after_failure(merged("1 2", "", "2", &[])).holding("1 2", Failed).expect("");
    after_failure(merged("1 2", "", "", &[])).holding("1 2", Failed).expect("a:2 is Stuck(Failed)");
}
