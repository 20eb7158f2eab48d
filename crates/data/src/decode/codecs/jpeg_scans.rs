//! Walking the segments of a JPEG file, to find out whether any are missing.

const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: u8 = 0xd9;

/// What the markers of a file say about it.
pub(super) struct ScanSummary {
    pub has_end_marker: bool,
    /// Whether the scans reach the full precision of every coefficient of the first component.
    pub has_all_coefficients: bool,
}

pub(super) fn summarize_scans(mut bytes: &[u8]) -> ScanSummary {
    let (mut first_component, mut complete_coefficients) = (None, 0_u64);
    let has_end_marker = loop {
        // Stuffed bytes, restart markers, the start of the image and fill bytes have no segment.
        let is_marker = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0x00 | 0x01 | 0xd0..=0xd8 | 0xff);
        let Some(offset) = bytes.windows(2).position(is_marker) else { break false };
        let (marker, rest) = (bytes[offset + 1], &bytes[offset + 2..]);
        if marker == END_OF_IMAGE {
            break true;
        }
        let len = rest.first_chunk().map(|&len| usize::from(u16::from_be_bytes(len)));
        let Some((segment, rest)) = len.and_then(|len| rest.split_at_checked(len)) else { break false };
        if let (START_OF_SCAN, [_, _, _, components @ .., first, last, precision]) = (marker, segment)
            && let Some(&own_first) = components.first()
        {
            let expected = *first_component.get_or_insert(own_first);
            if precision & 0x0f == 0 && components.iter().step_by(2).any(|&component| component == expected) {
                complete_coefficients |= (*first..=*last.min(&63)).fold(0, |mask, index| mask | 1 << index);
            }
        }
        bytes = rest;
    };
    ScanSummary { has_end_marker, has_all_coefficients: complete_coefficients == u64::MAX }
}
