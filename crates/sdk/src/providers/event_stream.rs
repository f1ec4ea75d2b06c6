use serde_json::Value;

/// A larger event is skipped.
const MAX_EVENT_BYTES: usize = 32 << 20;

/// Finds the JSON events in a `text/event-stream` body that arrives in pieces.
#[derive(Debug, Default)]
pub(crate) struct EventStream {
    line: Vec<u8>,
    data: Vec<u8>,
}

impl EventStream {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Value> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            // What is cut off leaves broken JSON, which is skipped like `[DONE]`.
            let room = MAX_EVENT_BYTES.saturating_sub(self.data.len()).max("data:".len());
            self.line.extend_from_slice(&piece[..piece.len().min(room.saturating_sub(self.line.len()))]);
            if piece.ends_with(b"\n") {
                events.extend(self.end_line());
            }
        }
        events
    }

    fn end_line(&mut self) -> Option<Value> {
        let line = std::mem::take(&mut self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
        }
        if self.data.is_empty() || !line.trim_ascii().is_empty() {
            return None;
        }
        serde_json::from_slice(&std::mem::take(&mut self.data)).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_survive_a_cut_at_any_byte() {
        let body =
            ": hi\r\nevent: a\r\ndata: {\"t\":\r\ndata: \"東京\"}\r\n\r\ndata:{\"n\":2}\n\ndata: [DONE]\n\n";
        for cut in 0..body.len() {
            let (head, tail) = body.as_bytes().split_at(cut);
            let mut stream = EventStream::default();
            assert_eq!(
                [stream.push(head), stream.push(tail)].concat(),
                [json!({"t": "東京"}), json!({"n": 2})]
            );
        }
    }

    #[test]
    fn an_endless_event_is_bounded_and_costs_only_itself() {
        let mut stream = EventStream::default();
        stream.push(b"data: \"");
        stream.push(&vec![b'a'; MAX_EVENT_BYTES + 100]);
        assert_eq!(stream.line.len(), MAX_EVENT_BYTES);
        assert_eq!(stream.push(b"\"\n\ndata: 1\n\n"), [json!(1)]);
    }
}
