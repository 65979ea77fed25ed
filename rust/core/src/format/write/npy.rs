//! The header of a .npy file, as NumPy writes it.

use crate::array::{DType, Layout};

/// Its length is a multiple of 64. `None` for bfloat16, which the format lacks.
pub fn header(Layout { dtype, shape }: &Layout) -> Option<Vec<u8>> {
    let kind = match dtype {
        DType::Bfloat16 => return None,
        dtype => dtype.name().remove(0),
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{order}{kind}{}', 'fortran_order': False, 'shape': ({}{comma}), }}",
        dtype.size(),
        lengths.join(", ")
    );
    let length = (text.len() + 11).next_multiple_of(64) - 10;
    let text = format!("{text:width$}\n", width = length - 1);
    Some([b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], text.as_bytes()].concat())
}
