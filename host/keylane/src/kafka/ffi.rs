//! What needs librdkafka's C interface: header names that aren't UTF-8, on which the safe one panics,
//! and topic ids, known ends and two settings of the embedded broker, which it lacks.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr;
use std::time::Duration;

use bytes::Bytes;
use keylane_core::Log;
use keylane_core::message::Header;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};
use rdkafka::{ClientContext, bindings as c};

const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

pub fn headers(message: &BorrowedMessage<'_>) -> Vec<Header> {
    let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
    let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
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

/// Where the partition ended at the last fetch. It asks no broker.
pub fn known_end(client: &Client<impl ClientContext>, log: &Log) -> Option<i64> {
    let (topic, mut low, mut high) = (CString::new(log.topic.as_str()).ok()?, 0, 0);
    // SAFETY: all four pointers are valid for the length of the call.
    let error = unsafe {
        c::rd_kafka_get_watermark_offsets(
            client.native_ptr(),
            topic.as_ptr(),
            log.partition,
            &raw mut low,
            &raw mut high,
        )
    };
    (error == NO_ERROR).then_some(high)
}

pub struct Topic {
    /// Zero on brokers before Kafka 2.8.
    pub id: u128,
    pub partitions: i32,
    /// False only if the broker says that the ACLs deny it.
    pub may_read: bool,
}

/// A pointer, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: it came from the constructor that goes with this function, and has no other owner.
            unsafe { self.1(self.0) }
        }
    }
}

/// This never creates the topic.
pub fn describe_topic(
    client: &Client<impl ClientContext>,
    name: &str,
    patience: Duration,
) -> Result<Topic, RDKafkaErrorCode> {
    let name = CString::new(name).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    let (handle, timeout) = (client.native_ptr(), patience.as_millis() as i32);
    let (mut count, mut complaint) = (0, [0; 256]);
    // SAFETY: `client` outlives everything made here, librdkafka copies the request's arguments, and
    // the description is read only while its event lives.
    unsafe {
        let queue = Owned(c::rd_kafka_queue_new(handle), c::rd_kafka_queue_destroy);
        let options = c::rd_kafka_AdminOptions_new(handle, RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_ANY);
        let options = Owned(options, c::rd_kafka_AdminOptions_destroy);
        c::rd_kafka_AdminOptions_set_request_timeout(
            options.0,
            timeout,
            complaint.as_mut_ptr(),
            complaint.len(),
        );
        c::rd_kafka_AdminOptions_set_include_authorized_operations(options.0, 1);
        let names = c::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let names = Owned(names, c::rd_kafka_TopicCollection_destroy);
        c::rd_kafka_DescribeTopics(handle, names.0, options.0, queue.0);

        let event = Owned(c::rd_kafka_queue_poll(queue.0, 2 * timeout), c::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(RDKafkaErrorCode::OperationTimedOut);
        }
        let result = c::rd_kafka_event_DescribeTopics_result(event.0);
        let topics = match c::rd_kafka_event_error(event.0) {
            NO_ERROR if !result.is_null() => c::rd_kafka_DescribeTopics_result_topics(result, &raw mut count),
            error => return Err(error.into()),
        };
        if count == 0 {
            return Err(RDKafkaErrorCode::UnknownTopicOrPartition);
        }
        let error = c::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(c::rd_kafka_error_code(error).into());
        }
        let allowed = c::rd_kafka_TopicDescription_authorized_operations(*topics, &raw mut count);
        let may_read = allowed.is_null()
            || count == 0
            || std::slice::from_raw_parts(allowed, count)
                .contains(&c::rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_READ);
        c::rd_kafka_TopicDescription_partitions(*topics, &raw mut count);
        let id = c::rd_kafka_TopicDescription_topic_id(*topics);
        let halves =
            [c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id)];
        let [high, low] = halves.map(|half| u128::from(half.cast_unsigned()));
        Ok(Topic { id: high << 64 | low, partitions: count as i32, may_read })
    }
}

/// Gives the client's embedded broker a controller, which answers for topic ids, and quick joins.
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
