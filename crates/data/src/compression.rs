//! Transparent gzip and bzip2 decompression.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use crate::{
    error::{ParseError, ensure},
    limits::MAX_FILE_BYTES,
};

/// Wraps `reader` in a decoder if it starts with the signature of gzip or bzip2.
pub(crate) fn decompress_stream<'a>(mut reader: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>, ParseError> {
    Ok(match reader.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        _ => Box::new(reader),
    })
}

/// Reads a file, and decompresses it if necessary. Fails above [`MAX_FILE_BYTES`].
pub(crate) fn read_decompressed(path: &Path) -> Result<Vec<u8>, ParseError> {
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    ensure!(len <= MAX_FILE_BYTES, "the file has {len} bytes, and the limit is {MAX_FILE_BYTES}");
    let mut bytes = Vec::with_capacity(len as usize + 1);
    decompress_stream(BufReader::new(file))?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "the decompressed file exceeds the limit of {MAX_FILE_BYTES} bytes");
    Ok(bytes)
}

/// Reads what is left of `reader`, since a decompressor compares its checksum only at the end of its stream.
pub(crate) fn finish_stream(reader: impl Read) -> Result<(), ParseError> {
    const MAX_TRAILING_BYTES: u64 = 16 << 20;
    let len = io::copy(&mut reader.take(MAX_TRAILING_BYTES + 1), &mut io::sink())?;
    ensure!(len <= MAX_TRAILING_BYTES, "over {MAX_TRAILING_BYTES} bytes follow the data that the header declares");
    Ok(())
}
