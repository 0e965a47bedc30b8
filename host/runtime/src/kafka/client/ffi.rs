//! Calls to librdkafka's C interface. The safe interface panics on header names that aren't UTF-8. It also
//! lacks leader epochs, member epochs, cached end offsets and two settings of the embedded broker.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr;

use bytes::Bytes;
use keylane_core::record::message::Header;
use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList, bindings as c};

use super::partition::PartitionName;

const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

pub fn headers(message: &BorrowedMessage<'_>) -> Vec<Header> {
    let mut list = ptr::null_mut();
    let mut headers = Vec::new();
    let mut name = ptr::null();
    let mut value = ptr::null();
    let mut size = 0;
    // SAFETY: the message owns the list, each name ends in NUL, and each value is null or has `size`
    // bytes. All are copied while the message is borrowed.
    unsafe {
        if c::rd_kafka_message_headers(message.ptr(), &raw mut list) != NO_ERROR {
            return headers;
        }
        while c::rd_kafka_header_get_all(list, headers.len(), &raw mut name, &raw mut value, &raw mut size)
            == NO_ERROR
        {
            headers.push(Header {
                name: Bytes::copy_from_slice(CStr::from_ptr(name).to_bytes()),
                value: (!value.is_null())
                    .then(|| Bytes::copy_from_slice(std::slice::from_raw_parts(value.cast(), size))),
            });
        }
    }
    headers
}

/// The partition's end offset at the last fetch. No request is sent.
pub fn known_end(client: &Client<impl ClientContext>, topic: &str, partition: i32) -> Option<i64> {
    let topic = CString::new(topic).ok()?;
    let mut low = 0;
    let mut high = 0;
    // SAFETY: all four pointers are valid for the length of the call.
    let error = unsafe {
        c::rd_kafka_get_watermark_offsets(
            client.native_ptr(),
            topic.as_ptr(),
            partition,
            &raw mut low,
            &raw mut high,
        )
    };
    (error == NO_ERROR).then_some(high)
}

/// Makes the client aware of a partition. The client ignores a request to pause an unknown partition.
pub fn register_partition(client: &Client<impl ClientContext>, name: &PartitionName) {
    known_end(client, &name.topic, name.number);
}

/// Whether the group has given this consumer a generation or, in the newer protocol, a member epoch.
pub fn has_joined(client: &Client<impl ClientContext>) -> bool {
    // SAFETY: the metadata is null, or a copy that is read and then freed.
    unsafe {
        let metadata = c::rd_kafka_consumer_group_metadata(client.native_ptr());
        if metadata.is_null() {
            return false;
        }
        let generation = c::rd_kafka_consumer_group_metadata_generation_id(metadata);
        c::rd_kafka_consumer_group_metadata_destroy(metadata);
        generation > 0
    }
}

/// The epoch of the leader that wrote the message, if the broker supports leader epochs.
pub fn message_epoch(message: &BorrowedMessage<'_>) -> Option<i32> {
    // SAFETY: the message is alive while it is borrowed.
    let epoch = unsafe { c::rd_kafka_message_leader_epoch(message.ptr()) };
    (epoch >= 0).then_some(epoch)
}

/// The leader epoch that goes with a partition's offset in `list`.
pub fn leader_epoch(list: &TopicPartitionList, topic: &str, partition: i32) -> Option<i32> {
    let topic = CString::new(topic).ok()?;
    // SAFETY: the element is null, or belongs to the list, which is borrowed.
    let epoch = unsafe {
        let element = c::rd_kafka_topic_partition_list_find(list.ptr(), topic.as_ptr(), partition);
        c::rd_kafka_topic_partition_get_leader_epoch(element.as_ref()?)
    };
    (epoch >= 0).then_some(epoch)
}

/// Sets the leader epoch of the partition that was added last.
pub fn set_last_leader_epoch(list: &mut TopicPartitionList, epoch: i32) {
    let Some(last) = list.count().checked_sub(1) else { return };
    // SAFETY: the list has `count` elements, and is borrowed exclusively.
    unsafe { c::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems.add(last), epoch) }
}

/// Gives the embedded broker a controller, which reports topic ids, and removes its initial rebalance delay.
pub fn tune_embedded_broker(client: &Client<impl ClientContext>) {
    // SAFETY: the cluster, if there is one, lives as long as the client.
    unsafe {
        let cluster = c::rd_kafka_handle_mock_cluster(client.native_ptr());
        if !cluster.is_null() {
            c::rd_kafka_mock_set_controller_id(cluster, 1);
            c::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
        }
    }
}
