//! Hands the library's column reader one page at a time.

use std::sync::mpsc;

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;

pub struct Queue(mpsc::Receiver<Page>);

impl Queue {
    pub fn new() -> (mpsc::Sender<Page>, Box<Queue>) {
        let (sender, pages) = mpsc::channel();
        (sender, Box::new(Queue(pages)))
    }
}

impl Iterator for Queue {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.0.try_recv().ok().map(Ok)
    }
}

impl PageReader for Queue {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(None)
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}
