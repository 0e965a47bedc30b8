//! Which node of a cluster has which hash slots, and the redirects that say when this has changed.

use std::ops::RangeInclusive;

use crate::address::Node;
use crate::resp::{Part, items};

/// It is empty until a server has sent a redirect.
#[derive(Debug, Default)]
pub(crate) struct SlotMap {
    /// Sorted ranges of slots, each with its primary.
    ranges: Vec<(RangeInclusive<u16>, Node)>,
    /// The primaries and the replicas.
    pub nodes: Vec<Node>,
}

impl SlotMap {
    /// Reads what the node `asked` has replied to `CLUSTER SLOTS`.
    pub fn parse(reply: &[Part], asked: &Node) -> Self {
        let mut map = Self::default();
        for range in items(reply) {
            let mut fields = items(range);
            let slots = fields.next().and_then(integer).zip(fields.next().and_then(integer));
            let nodes = Vec::from_iter(fields.map(|node| node_of(node, asked)));
            if let (Some((first, last)), Some(Some(primary))) = (slots, nodes.first()) {
                map.ranges.push((first..=last, primary.clone()));
            }
            for node in nodes.into_iter().flatten() {
                if !map.nodes.contains(&node) {
                    map.nodes.push(node);
                }
            }
        }
        map.ranges.sort_by_key(|(slots, _)| *slots.start());
        map
    }

    pub fn primary_of(&self, slot: u16) -> Option<&Node> {
        let (slots, node) = self.ranges.get(self.ranges.partition_point(|(slots, _)| *slots.end() < slot))?;
        slots.contains(&slot).then_some(node)
    }
}

fn integer(parts: &[Part]) -> Option<u16> {
    if let [Part::Integer(number)] = parts { (*number).try_into().ok() } else { None }
}

fn node_of(parts: &[Part], asked: &Node) -> Option<Node> {
    let mut fields = items(parts);
    let host = match fields.next()? {
        [Part::Bytes(host)] => str::from_utf8(host).ok()?,
        _ => "",
    };
    named(host, fields.next().and_then(integer)?, asked)
}

/// A node that has no name of its own is on the host that was `asked`. `?` is a name that the cluster doesn't know.
fn named(host: &str, port: u16, asked: &Node) -> Option<Node> {
    let host = if host.is_empty() { &asked.host } else { host };
    (host != "?").then(|| Node { host: host.to_ascii_lowercase(), port })
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Redirect {
    pub slot: u16,
    /// For ASK, the node that the slot is moving to. After MOVED, the slot's primary has changed.
    pub importer: Option<Node>,
}

impl Redirect {
    pub fn parse(error: &str, asked: &Node) -> Option<Self> {
        let (code, rest) = error.split_once(' ').filter(|(code, _)| matches!(*code, "MOVED" | "ASK"))?;
        let (slot, node) = rest.split_once(' ')?;
        let (host, port) = node.rsplit_once(':')?;
        let importer = if code == "ASK" { Some(named(host, port.parse().ok()?, asked)?) } else { None };
        Some(Self { slot: slot.parse().ok()?, importer })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::tests::parse;

    fn node(host: &str, port: u16) -> Node {
        Node { host: host.into(), port }
    }

    #[test]
    fn a_slot_is_found_in_the_ranges_of_its_primary() {
        let reply = "*3 *4 :100 :199 *4 $1 a :1 $2 id *2 $2 ip $1 x *2 $1 r :4 *3 :0 :99 *2 $-1 :2 *3 :200 :299 *2 $1 ? :3 ";
        let map = SlotMap::parse(&parse(reply.replace(' ', "\r\n").as_bytes()).unwrap(), &node("asked", 9));
        let [a, asked] = [node("a", 1), node("asked", 2)];
        assert_eq!(
            [0, 99, 100, 199, 200].map(|slot| map.primary_of(slot)),
            [Some(&asked), Some(&asked), Some(&a), Some(&a), None]
        );
        assert_eq!(map.nodes, [a, node("r", 4), asked]);
    }

    #[test]
    fn a_redirect_names_its_slot() {
        let redirect = |error| Redirect::parse(error, &node("asked", 9));
        assert_eq!(redirect("MOVED 7 a:1"), Some(Redirect { slot: 7, importer: None }));
        assert_eq!(redirect("ASK 7 ::1:2"), Some(Redirect { slot: 7, importer: Some(node("::1", 2)) }));
        assert_eq!(redirect("ASK 7 :2"), Some(Redirect { slot: 7, importer: Some(node("asked", 2)) }));
        assert_eq!(redirect("ERR MOVED 7 a:1"), None);
    }
}
