//! What the name of an array says about its contents.

use crate::{aliases, split_kind::SplitKind, words::join_words};

/// What an array holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Images,
    Labels,
    Groups,
    Classes,
}

impl Role {
    const ALL: [Self; 4] = [Self::Images, Self::Labels, Self::Groups, Self::Classes];

    fn get_aliases(self) -> &'static [&'static str] {
        match self {
            Self::Images => aliases::IMAGE_ARRAYS,
            Self::Labels => aliases::LABEL_ARRAYS,
            Self::Groups => aliases::GROUP_ARRAYS,
            Self::Classes => aliases::CLASS_ARRAYS,
        }
    }
}

/// The meaning of a name such as `x_train`, `XTest` or, for a field of a struct, `dataset.train.images`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct VariableName {
    pub role: Role,
    pub split: Option<SplitKind>,
    pub preference: Preference,
}

/// Of several variables with one role, the least is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Preference {
    /// The user named it.
    Chosen,
    /// `depth` is the number of structs that it is in.
    Alias { depth: usize, alias_index: usize },
}

/// Interprets the names of a file's variables.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct NameParser<'a> {
    /// The name of the labels, if the user chose it. Its case matters.
    pub label_name: Option<&'a str>,
    /// Whether a word such as `eval` means the validation split, rather than the test split.
    pub is_held_out_validation: bool,
}

impl NameParser<'_> {
    /// Makes `eval` the validation split, if one of `names` is in the test split.
    pub(super) fn resolve_held_out<'n>(self, names: impl Iterator<Item = &'n str>) -> Self {
        let parser = Self { is_held_out_validation: true, ..self };
        let mut splits = names.filter_map(|name| parser.parse_name(name)?.split);
        Self { is_held_out_validation: splits.any(|split| split == SplitKind::Test), ..self }
    }

    /// `word` is normalised, as in `train` or `trainset`.
    fn parse_split(self, word: &str) -> Option<SplitKind> {
        let held_out = if self.is_held_out_validation { SplitKind::Validation } else { SplitKind::Test };
        let stems = [Some(word), word.strip_suffix("set"), word.strip_suffix("data")];
        stems.into_iter().flatten().find_map(|stem| {
            if aliases::HELD_OUT_SPLIT.contains(&stem) { Some(held_out) } else { SplitKind::from_name(stem) }
        })
    }

    pub(super) fn parse_name(self, name: &str) -> Option<VariableName> {
        let mut components = name.rsplit(['.', '/']);
        let own = components.next()?;
        let depth = components.clone().count();
        let parent_split = components.find_map(|parent| self.parse_split(&join_words(parent)));
        // The inner option is the split.
        let match_alias = |name: &str, alias: &str| {
            let affix = name.strip_prefix(alias).or_else(|| name.strip_suffix(alias))?;
            if affix.is_empty() { Some(parent_split) } else { self.parse_split(&join_words(affix)).map(Some) }
        };
        if let Some(split) = self.label_name.and_then(|label_name| match_alias(own, label_name)) {
            return Some(VariableName { role: Role::Labels, split, preference: Preference::Chosen });
        }
        let own = join_words(own);
        Role::ALL.into_iter().find_map(|role| {
            role.get_aliases().iter().enumerate().find_map(|(alias_index, alias)| {
                let preference = Preference::Alias { depth, alias_index };
                Some(VariableName { role, split: match_alias(&own, alias)?, preference })
            })
        })
    }

    /// Whether a variable called `name` can be needed. The values of the others are not read.
    pub(super) fn is_known_variable(self, name: &str) -> bool {
        self.parse_name(name).is_some()
    }
}
