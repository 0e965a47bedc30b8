//! Descriptions of topics and groups. Only librdkafka's C interface has topic ids and members' partitions.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};
use rdkafka::{ClientContext, bindings as c};

use super::metadata::{Topic, TopicMetadata};
use super::partition::{PartitionName, TopicId};

const FIRST_TIMEOUT: Duration = Duration::from_secs(1);

/// Describes topics. The request never creates a topic.
///
/// librdkafka sends the request only to the last known controller, and doesn't look for a new controller when
/// that broker dies. So after a short timeout, this asks any broker for the controller and tries again.
pub fn topics(
    consumer: &BaseConsumer<impl ConsumerContext>,
    names: impl IntoIterator<Item = impl AsRef<str>>,
    timeout: Duration,
) -> KafkaResult<TopicMetadata> {
    let names: Vec<_> = names.into_iter().collect();
    let ask = |timeout| describe_topics(consumer.client(), &names, timeout, false);
    let first_timeout = timeout.min(FIRST_TIMEOUT);
    match (ask(first_timeout), names.first()) {
        (
            Err(RDKafkaErrorCode::OperationTimedOut | RDKafkaErrorCode::BrokerTransportFailure),
            Some(topic),
        ) => {
            consumer.fetch_metadata(Some(topic.as_ref()), timeout - first_timeout)?;
            ask(timeout)
        }
        (answer, _) => answer,
    }
    .map_err(KafkaError::MetadataFetch)
}

/// The topics among `names` that the ACLs don't allow this client to read.
pub fn unreadable(
    client: &Client<impl ClientContext>,
    names: impl IntoIterator<Item = impl AsRef<str>>,
    timeout: Duration,
) -> KafkaResult<Vec<String>> {
    let metadata = describe_topics(client, names, timeout, true).map_err(KafkaError::MetadataFetch)?;
    Ok(metadata.topics.into_iter().filter(|(_, topic)| !topic.may_read).map(|(name, _)| name).collect())
}

fn describe_topics(
    client: &Client<impl ClientContext>,
    names: impl IntoIterator<Item = impl AsRef<str>>,
    timeout: Duration,
    with_acls: bool,
) -> Result<TopicMetadata, RDKafkaErrorCode> {
    let names: Result<BTreeSet<CString>, _> =
        names.into_iter().map(|name| CString::new(name.as_ref())).collect();
    let names = names.map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
    let mut metadata = TopicMetadata::default();
    if names.is_empty() {
        return Ok(metadata);
    }
    // SAFETY: librdkafka copies the request's arguments, and descriptions are read only while their event lives.
    unsafe {
        let asked = c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let asked = Owned(asked, c::rd_kafka_TopicCollection_destroy);
        let event = request(client, timeout, |options, queue| {
            c::rd_kafka_AdminOptions_set_include_authorized_operations(options, with_acls.into());
            c::rd_kafka_DescribeTopics(client.native_ptr(), asked.0, options, queue);
        })?;
        let result = c::rd_kafka_event_DescribeTopics_result(event.0);
        let result = result.as_ref().ok_or(RDKafkaErrorCode::BadMessage)?;
        for &described in array(|count| c::rd_kafka_DescribeTopics_result_topics(result, count)) {
            let name = text(c::rd_kafka_TopicDescription_name(described));
            match failure(c::rd_kafka_TopicDescription_error(described)) {
                Ok(()) => drop(metadata.topics.insert(name, read_topic(described))),
                Err(RDKafkaErrorCode::UnknownTopicOrPartition) => metadata.missing.push(name),
                Err(code) => return Err(code),
            }
        }
    }
    Ok(metadata)
}

/// # Safety
///
/// `described` must be alive, and have no error.
unsafe fn read_topic(described: *const c::rd_kafka_TopicDescription_t) -> Topic {
    // SAFETY: all that is read belongs to the description. Only a leader may be null.
    unsafe {
        let id = c::rd_kafka_TopicDescription_topic_id(described);
        let high = u128::from(c::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned());
        let low = u128::from(c::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned());
        let partitions = array(|count| c::rd_kafka_TopicDescription_partitions(described, count));
        let leaders = partitions.iter().map(|&partition| {
            let leader = c::rd_kafka_TopicPartitionInfo_leader(partition).as_ref();
            let leader = leader.map(|node| c::rd_kafka_Node_id(node)).filter(|id| *id >= 0);
            (c::rd_kafka_TopicPartitionInfo_partition(partition), leader)
        });
        let allowed = array(|count| c::rd_kafka_TopicDescription_authorized_operations(described, count));
        Topic {
            id: TopicId(high << 64 | low),
            leaders: leaders.collect(),
            may_read: allowed.is_empty()
                || allowed.contains(&c::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_READ),
        }
    }
}

/// The partitions that are assigned to any member of the group, or `None` during a rebalance.
pub fn assigned_in_group(
    client: &Client<impl ClientContext>,
    group: &str,
    timeout: Duration,
) -> Result<Option<BTreeSet<PartitionName>>, RDKafkaErrorCode> {
    let group = CString::new(group).map_err(|_| RDKafkaErrorCode::InvalidGroupId)?;
    let mut assigned = BTreeSet::new();
    // SAFETY: librdkafka copies the request's arguments, and the description is read only while its event lives.
    unsafe {
        let event = request(client, timeout, |options, queue| {
            let mut groups = [group.as_ptr()];
            c::rd_kafka_DescribeConsumerGroups(client.native_ptr(), groups.as_mut_ptr(), 1, options, queue);
        })?;
        let result = c::rd_kafka_event_DescribeConsumerGroups_result(event.0);
        let result = result.as_ref().ok_or(RDKafkaErrorCode::BadMessage)?;
        let groups = array(|count| c::rd_kafka_DescribeConsumerGroups_result_groups(result, count));
        let described = *groups.first().ok_or(RDKafkaErrorCode::BadMessage)?;
        failure(c::rd_kafka_ConsumerGroupDescription_error(described))?;
        let stable = c::rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE;
        if c::rd_kafka_ConsumerGroupDescription_state(described) != stable {
            return Ok(None);
        }
        for index in 0..c::rd_kafka_ConsumerGroupDescription_member_count(described) {
            let member = c::rd_kafka_ConsumerGroupDescription_member(described, index);
            let list =
                c::rd_kafka_MemberAssignment_partitions(c::rd_kafka_MemberDescription_assignment(member));
            let Some(list) = list.as_ref() else { continue };
            for index in 0..usize::try_from(list.cnt).unwrap_or(0) {
                let element = &*list.elems.add(index);
                assigned.insert(PartitionName { topic: text(element.topic), number: element.partition });
            }
        }
    }
    Ok(Some(assigned))
}

/// Calls `send` with the options and the queue for an admin request, and waits for the result.
fn request(
    client: &Client<impl ClientContext>,
    timeout: Duration,
    send: impl FnOnce(*mut c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
) -> Result<Owned<c::rd_kafka_event_t>, RDKafkaErrorCode> {
    let handle = client.native_ptr();
    let timeout = timeout.as_millis() as i32;
    let mut error_text = [0; 256];
    // SAFETY: `client` outlives everything made here.
    unsafe {
        let queue = Owned(c::rd_kafka_queue_new(handle), c::rd_kafka_queue_destroy);
        let options = c::rd_kafka_AdminOptions_new(handle, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned(options, c::rd_kafka_AdminOptions_destroy);
        c::rd_kafka_AdminOptions_set_request_timeout(
            options.0,
            timeout,
            error_text.as_mut_ptr(),
            error_text.len(),
        );
        send(options.0, queue.0);

        let event = Owned(c::rd_kafka_queue_poll(queue.0, 2 * timeout), c::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(RDKafkaErrorCode::OperationTimedOut);
        }
        match c::rd_kafka_event_error(event.0) {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(event),
            error => Err(error.into()),
        }
    }
}

/// # Safety
///
/// `get` must return null, or as many elements as it reports. They must live as long as the slice is used.
unsafe fn array<'a, T>(get: impl FnOnce(*mut usize) -> *const T) -> &'a [T] {
    let mut count = 0;
    let first = get(&raw mut count);
    // SAFETY: the caller guarantees it.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
///
/// `pointer` must be null, or end in NUL.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller guarantees it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
///
/// `error` must be null, or alive.
unsafe fn failure(error: *const c::rd_kafka_error_t) -> Result<(), RDKafkaErrorCode> {
    // SAFETY: the caller guarantees it.
    if error.is_null() { Ok(()) } else { Err(unsafe { c::rd_kafka_error_code(error) }.into()) }
}

/// A pointer, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the pointer came from the constructor that matches this function, and has no other
            // owner.
            unsafe { self.1(self.0) }
        }
    }
}
