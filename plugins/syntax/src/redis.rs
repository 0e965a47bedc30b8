//! How Redis Cluster assigns a key to one of its hash slots.

pub const SLOT_COUNT: u16 = 16_384;

/// CRC-16/XMODEM of each byte.
const CRC_TABLE: [u16; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < table.len() {
        let mut crc = (byte as u16) << 8;
        let mut bit = 0;
        while bit < 8 {
            crc = if crc & 0x8000 == 0 { crc << 1 } else { (crc << 1) ^ 0x1021 };
            bit += 1;
        }
        table[byte] = crc;
        byte += 1;
    }
    table
};

/// The text between the key's first `{` and the next `}`, unless that is empty. It alone decides the key's slot.
pub fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let after = &key[key.iter().position(|byte| *byte == b'{')? + 1..];
    Some(&after[..after.iter().position(|byte| *byte == b'}')?]).filter(|tag| !tag.is_empty())
}

pub fn slot_of(key: &[u8]) -> u16 {
    let add = |crc: u16, byte: &u8| (crc << 8) ^ CRC_TABLE[usize::from(crc >> 8) ^ usize::from(*byte)];
    hash_tag(key).unwrap_or(key).iter().fold(0, add) % SLOT_COUNT
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_pair_of_braces_can_be_a_tag() {
        assert_eq!(slot_of(b"123456789"), 0x31C3);
        assert_eq!(slot_of(b"user:{123456789}:{x}"), 0x31C3);
        for (key, tag) in
            [("a{}{b}", None), ("a{{b}}", Some("{b")), ("}a{", None), ("}{a}", Some("a")), ("", None)]
        {
            assert_eq!(hash_tag(key.as_bytes()), tag.map(str::as_bytes), "{key}");
        }
    }
}
