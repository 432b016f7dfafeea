//! Messages are read as serde_json reads them, wrapping changes nothing, and text stays text.
//!
//! Input: one line, body or event.
#![no_main]

use mcp_tether::testkit::fuzzing::{Message, messages, salvaged_replies};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    let read = messages(frame);
    for message in &read {
        if let Message::Result(_, json) = message {
            assert_a_host_can_parse(json);
        }
    }
    if frame.starts_with(b"{") && !read.is_empty() {
        assert_eq!(messages(&["\u{feff}".as_bytes(), frame, b"\r\n"].concat()), read);
        let batch = [b"[", frame.trim_ascii(), b", 5, ", frame.trim_ascii(), b"]"].concat();
        assert_eq!(messages(&batch), [read.clone(), read.clone()].concat());
    }
    match serde_json::from_slice(frame) {
        Ok(Value::Object(object)) if object.contains_key("jsonrpc") => {
            assert_read_as(&Value::Object(object), &read);
        }
        Ok(Value::Object(_) | Value::Array(_)) | Err(_) => {}
        Ok(_) => assert_eq!(read, []),
    }

    let result = json!({ "text": String::from_utf8_lossy(frame) }).to_string();
    let reply = format!(r#"{{"jsonrpc":"2.0","result":{result},"id":"7"}}"#);
    assert_eq!(messages(reply.as_bytes()), [Message::Result(Some(7), result)]);

    salvaged_replies(frame);
    assert_eq!(salvaged_replies(format!("text {reply} text").as_bytes()), [(7, true)]);
    let broken = reply.replacen(r#""text":"#, r#""text":?"#, 1);
    assert_eq!(salvaged_replies(broken.as_bytes()), [(7, false)]);
});

/// Depth and escapes are ours to check. A number beyond `f64` is passed on as it came.
fn assert_a_host_can_parse(json: &str) {
    if let Err(error) = serde_json::from_str::<Value>(json) {
        assert!(error.to_string().starts_with("number out of range"), "{error}");
    }
}

fn assert_read_as(object: &Value, read: &[Message]) {
    let is_our_id = |id: &Option<u64>| object["id"].as_u64().is_none_or(|ours| *id == Some(ours));
    let (has_id, has_error) = (!object["id"].is_null(), !object["error"].is_null());
    let holds = match (&object["method"], read) {
        (Value::String(name), [Message::Request(method)]) => has_id && name == method,
        (Value::String(name), [Message::Notification(method)]) => !has_id && name == method,
        (Value::String(_), _) => false,
        (Value::Null, [Message::Result(id, json)]) => {
            let result = serde_json::from_str::<Value>(json).ok();
            is_our_id(id) && !has_error && result.as_ref() == object.get("result")
        }
        (Value::Null, [Message::Error(id, shown)]) => {
            mcp_tether_fuzz::assert_printable(shown);
            is_our_id(id) && has_error
        }
        (Value::Null, [Message::Unreadable(id)]) => {
            is_our_id(id) && !has_error && object.get("result").is_none()
        }
        (Value::Null, []) => !has_id && !has_error,
        (_, read) => read.is_empty(),
    };
    assert!(holds, "{object} was read as {read:?}");
}
