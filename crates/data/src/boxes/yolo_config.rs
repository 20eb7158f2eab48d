//! YOLO's `data.yaml`: the class names, and the paths of the splits.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use itertools::Itertools;
use yaml_rust2::{Event, Yaml, YamlLoader, parser::Parser};

use super::{
    annotations::read_text,
    file_list::{get_directory, has_name},
};
use crate::{
    Error,
    error::{ParseError, WithPath, ensure},
    split_kind::SplitKind,
};

pub(super) struct YoloConfig {
    pub path: PathBuf,
    /// The name of each class id. Empty if the file gives only their count.
    pub names: HashMap<usize, String>,
    /// Directories of images and lists of images, as written.
    pub split_paths: Vec<(SplitKind, String)>,
    /// Whether each row has keypoints after its box.
    pub has_keypoints: bool,
    /// The value of `path`, to which the splits' paths are relative.
    root: String,
}

impl YoloConfig {
    /// Returns `None` for YAML that has neither `names` nor `nc` with splits.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let text = read_text(path)?;
        if !text.contains("names") && !text.contains("nc:") {
            return Ok(None);
        }
        let documents = match parse_yaml(&text) {
            Ok(documents) => documents,
            Err(error) if text.lines().any(|line| line.starts_with("names:")) => return Err(Error::new(path, error)),
            Err(_) => return Ok(None),
        };
        let Some(document) = documents.first() else { return Ok(None) };
        let mut split_paths = Vec::new();
        for (key, value) in document.as_hash().into_iter().flatten() {
            let Some(split) = key.as_str().and_then(SplitKind::from_name) else { continue };
            let entries = value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice);
            let entries = entries.iter().filter_map(Yaml::as_str).filter(|entry| !entry.is_empty());
            split_paths.extend(entries.map(|entry| (split, entry.to_owned())));
        }
        let names = parse_names(&document["names"]).with_path(path)?;
        let is_config = !names.is_empty() || (document["nc"].as_i64().is_some() && !split_paths.is_empty());
        Ok(is_config.then(|| Self {
            path: path.into(),
            names,
            split_paths,
            has_keypoints: document["kpt_shape"].is_array(),
            root: format_scalar(&document["path"]).unwrap_or_default(),
        }))
    }

    /// The only configuration among `paths`, or else the only one that is called `data.yaml`.
    pub fn select(paths: &[&Path]) -> Result<Option<Self>, Error> {
        let mut configs: Vec<_> = paths.iter().map(|path| Self::read(path)).flatten_ok().try_collect()?;
        let is_preferred = |config: &Self| has_name(&config.path, &["data.yaml", "data.yml"]);
        if configs.iter().any(is_preferred) {
            configs.retain(is_preferred);
        }
        if let [first, second, ..] = &configs[..] {
            let reason =
                format!("both this file and {} define a data set; give one as the path", second.path.display());
            return Err(Error::new(&first.path, reason));
        }
        Ok(configs.pop())
    }

    pub fn has_splits(&self) -> bool {
        !self.split_paths.is_empty()
    }

    /// The existing file or directory that `entry` names, from `directory` or from the data set's root.
    pub fn resolve_path(&self, directory: &Path, entry: &str) -> Option<PathBuf> {
        let entry = PathBuf::from(entry.replace('\\', "/"));
        let own_directory = get_directory(&self.path);
        let root = own_directory.join(self.root.replace('\\', "/"));
        let bases = if directory == own_directory { [&root, directory] } else { [directory, &root] };
        let mut candidates = bases.map(|base| base.join(&entry)).to_vec();
        candidates.push(own_directory.join(&entry));
        // Roboflow writes `../train/images` for `train/images`, and an absolute path is often another machine's.
        let names = entry.components().filter(|component| matches!(component, Component::Normal(_))).collect_vec();
        let is_absolute = entry.has_root() || entry.to_string_lossy().contains(":/");
        let start_count = if is_absolute { names.len().saturating_sub(1) } else { names.len().min(1) };
        let suffixes = (0..start_count).map(|start| own_directory.join(PathBuf::from_iter(&names[start..])));
        candidates.into_iter().chain(suffixes).find(|path| path.exists()).map(|path| path.components().collect())
    }
}

/// Limits the nesting depth first, since the loader is recursive.
fn parse_yaml(text: &str) -> Result<Vec<Yaml>, ParseError> {
    const MAX_DEPTH: usize = 64;
    let mut parser = Parser::new_from_str(text);
    let mut depth = 0;
    loop {
        match parser.next_token()?.0 {
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            Event::StreamEnd => return Ok(YamlLoader::load_from_str(text)?),
            _ => {}
        }
        ensure!(depth <= MAX_DEPTH, "the nesting depth exceeds {MAX_DEPTH}");
    }
}

fn parse_names(names: &Yaml) -> Result<HashMap<usize, String>, ParseError> {
    let parse_entry = |id: Option<usize>, name| id.zip(format_scalar(name));
    let entries = match names {
        Yaml::Array(list) => list.iter().enumerate().map(|(id, name)| parse_entry(Some(id), name)).collect(),
        Yaml::Hash(map) => {
            map.iter().map(|(id, name)| parse_entry(format_scalar(id).and_then(|id| id.parse().ok()), name)).collect()
        }
        _ => Some(HashMap::new()),
    };
    entries.ok_or_else(|| "`names` must be a list of class names, or a map from class ids to names".into())
}

fn format_scalar(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}
