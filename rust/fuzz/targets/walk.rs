//! Walks a shard to its end through each kind of input, for the `tar` and `tfrecord` targets.

use std::io::{self, Cursor, Read, Seek, Write};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use shardline_core::source::Walker;
use shardline_core::storage::{Input, LocalFile};
use shardline_core::{Error, limits};
use tempfile::NamedTempFile;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub offset: u64,
    pub message: String,
}

pub type Events<T> = Vec<Result<T, Failure>>;

pub struct Shard {
    pub bytes: Bytes,
    pub file: Arc<LocalFile>,
}

impl Shard {
    /// There is one file, so an earlier `Shard` must be gone.
    pub fn new(bytes: Vec<u8>) -> Shard {
        static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
        // A stream cannot know that a huge record is truncated, and would name the limit instead.
        limits::RECORD_BYTES.set(u64::MAX);
        let mut file = FILE.as_file();
        file.rewind().and_then(|()| file.write_all(&bytes)).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
        let file = Arc::new(LocalFile::open(FILE.path(), &"shard".into()).unwrap());
        Shard { bytes: bytes.into(), file }
    }

    pub fn memory(&self) -> Input {
        Input::from_memory(self.file.url.clone(), self.bytes.clone(), 0)
    }

    /// Gives at most `step` bytes at a time.
    pub fn stream(&self, step: u64) -> Input {
        Input::from_stream(
            self.file.url.clone(),
            Box::new(Trickle(Cursor::new(self.bytes.clone()), step)),
        )
    }

    pub fn read(&self) -> Input {
        Input::from_file(self.file.clone())
    }

    pub fn mapped(&self) -> Input {
        Input::from_map(self.file.clone(), self.bytes.clone())
    }

    /// All that `walker` gives. It must move forward only, end, and stay ended.
    pub fn walk<W: Walker, T>(&self, mut walker: W, keep: impl Fn(W::Item) -> T) -> Events<T> {
        let (length, mut events, mut before) = (self.bytes.len() as u64, Vec::new(), 0);
        while let Some(event) = walker.next().transpose() {
            let offset = walker.input().offset();
            assert!((before..=length).contains(&offset), "from {before} to {offset} of {length}");
            assert!(events.len() as u64 <= length, "more events than bytes");
            before = offset;
            events.push(event.map(&keep).map_err(|error| {
                let Error::Data(error) = error else { panic!("not a data error: {error}") };
                let offset = error.place.offset.filter(|&offset| offset <= length);
                Failure {
                    offset: offset.expect("a place in the shard"),
                    message: error.to_string(),
                }
            }));
        }
        assert!(matches!(walker.next(), Ok(None)), "something follows the end");
        events
    }
}

struct Trickle(Cursor<Bytes>, u64);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1).read(buffer)
    }
}
