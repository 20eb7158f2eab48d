//! What every model file is: safetensors, with one metadata entry of JSON and a checksum. See `docs/model-file.md`.

use std::{collections::HashMap, fmt::Display, fs::File, io::Read, path::Path};

use pyranet_kernels::ShapeError;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::error::{Corruption, Error, ParseError};

/// The version of the model file that this release writes.
pub const FORMAT_VERSION: u64 = 2;

const METADATA_KEY: &str = "pyranet";
const MAX_HEADER_LENGTH: u64 = 64 << 20;
/// The header's length as a `u64`, and its first character.
const PREFIX_LENGTH: u64 = 9;
const CHECKSUM_LENGTH: usize = 64;
/// The text before the checksum in the header, where the metadata's JSON is itself a string.
const CHECKSUM_PREFIX: &[u8] = br#"{\"checksum\":\""#;

/// What a model file holds. Its serialised form is the metadata, which leaves out the values of all tensors.
pub(crate) trait Contents: Serialize + Sized {
    /// The validated form.
    type Model;

    fn parse_metadata(json: &str) -> Result<Self, ParseError>;

    /// The file's tensors, which the metadata alone determines.
    fn list_tensors(&self) -> Result<Vec<TensorEntry>, ShapeError>;

    /// Fills in the values of [`Self::list_tensors`], from the bytes of each tensor by name.
    fn decode_model(self, tensors: &HashMap<&str, &[u8]>) -> Result<Self::Model, ShapeError>;
}

#[derive(Serialize)]
struct Metadata<'a, C> {
    checksum: String,
    format_version: u64,
    #[serde(flatten)]
    contents: &'a C,
}

#[derive(Deserialize)]
struct Header {
    #[serde(rename = "__metadata__", default)]
    metadata: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Version {
    format_version: u64,
}

/// The name, element type and shape of a tensor in the file.
pub(crate) struct TensorEntry {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
}

impl TensorEntry {
    fn count_bytes(&self) -> u64 {
        self.shape.iter().fold(self.dtype.bitsize() as u64 / 8, |size, &length| size.saturating_mul(length as u64))
    }
}

pub(crate) fn parse_json<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Result<T, ParseError> {
    serde_json::from_slice(json.as_ref()).map_err(|cause| Corruption::InvalidHeader(cause.to_string()).into())
}

/// Whether the metadata `json` is a detector's.
pub(crate) fn describes_detector(json: &str) -> Result<bool, ParseError> {
    #[derive(Deserialize)]
    struct Keys {
        cascades: Option<serde::de::IgnoredAny>,
    }
    Ok(parse_json::<Keys>(json)?.cascades.is_some())
}

pub(crate) fn decode_values<T, const N: usize>(bytes: &[u8], convert: fn([u8; N]) -> T) -> impl Iterator<Item = T> {
    bytes.as_chunks().0.iter().map(move |&element| convert(element))
}

/// The offset of the checksum in `bytes`, and its expected value: the SHA-256 of the whole file with the checksum's
/// characters replaced by zeros.
fn compute_checksum(bytes: &[u8]) -> Option<(usize, String)> {
    let start =
        bytes.windows(CHECKSUM_PREFIX.len()).position(|window| window == CHECKSUM_PREFIX)? + CHECKSUM_PREFIX.len();
    let digest = Sha256::new()
        .chain_update(&bytes[..start])
        .chain_update([b'0'; CHECKSUM_LENGTH])
        .chain_update(bytes.get(start + CHECKSUM_LENGTH..)?);
    Some((start, hex::encode(digest.finalize())))
}

/// The offset at which the header ends, from the first [`PREFIX_LENGTH`] bytes of the file.
fn parse_header_end(bytes: &[u8]) -> Result<u64, ParseError> {
    let Some((&length, [b'{', ..])) = bytes.split_first_chunk() else { return Err(ParseError::NotSafetensors) };
    let length = u64::from_le_bytes(length);
    if !(1..=MAX_HEADER_LENGTH).contains(&length) {
        return Err(Corruption::HeaderLength(length).into());
    }
    Ok(size_of::<u64>() as u64 + length)
}

/// A header that matches the length of its file.
struct ParsedHeader<C> {
    format_version: u64,
    contents: C,
    tensors: Vec<TensorEntry>,
}

impl<C: Contents> ParsedHeader<C> {
    /// `bytes` is the start of a file of `file_length` bytes.
    fn parse(bytes: &[u8], file_length: u64) -> Result<Self, ParseError> {
        let header_end = parse_header_end(bytes)?;
        let json = bytes.get(size_of::<u64>()..header_end as usize).ok_or(Corruption::TruncatedHeader)?;
        let header: Header = parse_json(json)?;
        let metadata = header.metadata.get(METADATA_KEY).ok_or(ParseError::MissingMetadata)?;
        let Version { format_version } = parse_json(metadata)?;
        if format_version > FORMAT_VERSION {
            return Err(ParseError::NewerFormat { version: format_version, max_version: FORMAT_VERSION });
        }
        let contents = C::parse_metadata(metadata)?;
        let tensors = contents.list_tensors().map_err(Corruption::InvalidModel)?;
        let expected = tensors.iter().map(TensorEntry::count_bytes).fold(header_end, u64::saturating_add);
        if file_length != expected {
            return Err(Corruption::FileLength { expected, actual: file_length }.into());
        }
        Ok(Self { format_version, contents, tensors })
    }

    /// `bytes` is the whole file.
    fn decode_model(self, bytes: &[u8]) -> Result<C::Model, Corruption> {
        if !compute_checksum(bytes).is_some_and(|(start, checksum)| bytes[start..].starts_with(checksum.as_bytes())) {
            return Err(Corruption::Checksum);
        }
        let stored = SafeTensors::deserialize(bytes).map_err(|cause| Corruption::InvalidHeader(cause.to_string()))?;
        let mut values = HashMap::new();
        for TensorEntry { name, dtype, shape } in &self.tensors {
            let Some(view) = stored.tensor(name).ok().filter(|view| view.dtype() == *dtype && view.shape() == shape)
            else {
                return Err(Corruption::MissingTensor {
                    name: name.clone(),
                    dtype: dtype.to_string(),
                    shape: shape.clone(),
                });
            };
            values.insert(name.as_str(), view.data());
        }
        self.contents.decode_model(&values).map_err(Corruption::InvalidModel)
    }
}

fn create_encoding_error(cause: impl Display) -> ShapeError {
    ShapeError(format!("the model cannot be encoded: {cause}"))
}

/// The file of `contents`, with the bytes of its `tensors` in the order of [`Contents::list_tensors`].
pub(crate) fn encode_file(contents: &impl Contents, tensors: &[Vec<u8>]) -> Result<Vec<u8>, ShapeError> {
    let mut views = Vec::new();
    for (entry, bytes) in contents.list_tensors()?.into_iter().zip(tensors) {
        views.push((entry.name, TensorView::new(entry.dtype, entry.shape, bytes).map_err(create_encoding_error)?));
    }
    let metadata = Metadata { checksum: "0".repeat(CHECKSUM_LENGTH), format_version: FORMAT_VERSION, contents };
    let json = serde_json::to_string(&metadata).map_err(create_encoding_error)?;
    let metadata = HashMap::from([(METADATA_KEY.to_owned(), json)]);
    let mut bytes = safetensors::serialize(views, Some(metadata)).map_err(create_encoding_error)?;
    let (start, checksum) =
        compute_checksum(&bytes).ok_or_else(|| create_encoding_error("its header has no checksum field"))?;
    bytes[start..][..CHECKSUM_LENGTH].copy_from_slice(checksum.as_bytes());
    Ok(bytes)
}

pub(crate) fn decode_file<C: Contents>(bytes: &[u8]) -> Result<C::Model, ParseError> {
    Ok(ParsedHeader::<C>::parse(bytes, bytes.len() as u64)?.decode_model(bytes)?)
}

/// The model and its format version. Nothing past the header is read unless the header matches the file's length.
pub(crate) fn read_file<C: Contents>(path: &Path) -> Result<(C::Model, u64), Error> {
    let create_read_error = |cause| Error::Read { path: path.into(), cause };
    let create_parse_error = |cause| Error::Parse { path: path.into(), cause };
    let file = File::open(path).map_err(create_read_error)?;
    let file_length = file.metadata().map_err(create_read_error)?.len();
    let read_until = |bytes: &mut Vec<u8>, end: u64| {
        (&file).take(end.saturating_sub(bytes.len() as u64)).read_to_end(bytes).map_err(create_read_error)
    };

    let mut bytes = Vec::new();
    read_until(&mut bytes, PREFIX_LENGTH)?;
    let header_end = parse_header_end(&bytes).map_err(create_parse_error)?;
    read_until(&mut bytes, header_end)?;
    let header = ParsedHeader::<C>::parse(&bytes, file_length).map_err(create_parse_error)?;
    read_until(&mut bytes, file_length)?;
    let format_version = header.format_version;
    let model = header.decode_model(&bytes).map_err(|corruption| create_parse_error(corruption.into()))?;
    Ok((model, format_version))
}
