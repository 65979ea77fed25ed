//! Where one output's results go, for a run of samples.

use super::ragged::Ragged;
use crate::array::Layout;
use crate::field::Item;

#[derive(Default)]
pub struct Sink<'a> {
    pub layout: Option<&'a Layout>,
    pub bytes: &'a mut [u8],
    pub items: &'a mut [Option<Item>],
    pub ragged: Option<&'a mut Ragged>,
}

impl<'a> Sink<'a> {
    pub fn array(layout: &'a Layout, bytes: &'a mut [u8]) -> Sink<'a> {
        Sink { layout: Some(layout), bytes, ..Sink::default() }
    }
}
