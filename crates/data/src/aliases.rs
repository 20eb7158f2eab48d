//! The names that data sets use for their splits, directories, columns, variables and labels.
//!
//! Names are in lower case and have only letters and digits, unless a table says otherwise. An earlier name is
//! preferred to a later one.

// Splits

pub(crate) const TRAIN_SPLIT: &[&str] = &["train", "training", "trainval", "trn"];
pub(crate) const VALIDATION_SPLIT: &[&str] = &["val", "valid", "validation", "dev", "validate", "validating"];
pub(crate) const TEST_SPLIT: &[&str] = &["test", "testing", "t10k", "tests", "tst", "privatetest"];
/// The test split, or the validation split if there is another test split.
pub(crate) const HELD_OUT_SPLIT: &[&str] = &["eval", "evaluation", "holdout", "heldout", "publictest"];
/// Words that say nothing about what a directory or file holds, as in `training_set` and `images_part_1`.
pub(crate) const GENERIC_WORDS: &[&str] = &[
    "set",
    "sets",
    "data",
    "dataset",
    "split",
    "subset",
    "image",
    "images",
    "img",
    "imgs",
    "jpegimages",
    "jpeg",
    "jpg",
    "png",
    "photos",
    "pictures",
    "pics",
    "samples",
    "files",
    "folder",
    "dir",
    "part",
    "shard",
    "chunk",
    "batch",
    "of",
];
/// Words of a numbered directory that holds a part of a data set.
pub(crate) const SHARD_WORDS: &[&str] = &["part", "shard", "chunk"];
/// Words that make numbered files alternatives, rather than shards.
pub(crate) const VERSION_WORDS: &[&str] = &["v", "ver", "version", "rev", "copy", "fold", "seed", "run", "x"];
/// Directories beside the splits whose images have no labels.
pub(crate) const UNLABELLED_DIRECTORY_WORDS: &[&str] =
    &["pred", "predict", "prediction", "predictions", "inference", "unlabelled", "unlabeled"];

// Files and directories

/// Includes formats that cannot be read, so that such files are reported rather than skipped.
pub(crate) const IMAGE_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "jpe", "jfif", "pgm", "ppm", "pbm", "pnm", "pam", "tif", "tiff", "bmp", "gif", "webp",
    "heic", "heif", "avif", "jxl", "jp2", "j2k", "psd", "svg", "tga", "pcx", "exr", "hdr", "qoi", "dcm", "dng", "cr2",
    "cr3", "nef", "arw", "orf", "raf", "rw2",
];
/// Files whose signature is not checked: text can start with the same bytes as a PGM or BMP file.
pub(crate) const NON_IMAGE_EXTENSIONS: &[&str] =
    &["txt", "md", "csv", "tsv", "json", "jsonl", "xml", "html", "ini", "db", "log", "ico"];
/// Directories that other programs leave behind, spelt exactly.
pub(crate) const HIDDEN_DIRECTORIES: &[&str] = &["__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"];
/// Directories that hold the manifests of their parent.
pub(crate) const ANNOTATION_DIRECTORIES: &[&str] = &["annotations", "labels", "metadata", "meta", "csv", "splits"];
/// Words in the names of tables that are not a part of the data, such as `sample_submission.csv`.
pub(crate) const NON_DATA_TABLE_WORDS: &[&str] = &["submission", "submissions", "samplesubmission", "predictions"];
/// Words in the names of array files that have no images, such as `batches.meta.mat`.
pub(crate) const NON_DATA_ARRAY_WORDS: &[&str] = &["meta", "features", "embeddings", "predictions"];
/// Words in the names of segmentation masks and of their directories.
pub(crate) const MASK_WORDS: &[&str] = &[
    "mask",
    "masks",
    "seg",
    "segs",
    "segmentation",
    "segmentations",
    "segmented",
    "segmap",
    "gt",
    "groundtruth",
    "truth",
    "label",
    "labels",
    "labelids",
    "annotation",
    "annotations",
    "anno",
    "trimap",
    "trimaps",
    "matte",
];

// Detection data sets

/// The directories of the images, whose annotation files are at the same relative paths in another directory.
pub(crate) const IMAGE_DIRECTORIES: &[&str] = &["images", "jpegimages"];
/// The stems of the manifests that are preferred to others with boxes in the same directory.
pub(crate) const BOX_MANIFEST_STEMS: &[&str] = &["boxes", "bboxes", "annotations", "labels"];
/// Files with a YOLO class name on each line, spelt exactly but for case.
pub(crate) const CLASS_LIST_FILES: &[&str] = &["classes.txt", "obj.names", "classes.names", "_darknet.labels"];

// Manifest columns

pub(crate) const PATH_COLUMNS: &[&str] = &[
    "path",
    "file",
    "filename",
    "filepath",
    "imagepath",
    "image",
    "filepaths",
    "filenames",
    "paths",
    "files",
    "fname",
    "imagename",
    "imagefile",
    "imagefilename",
    "imgpath",
    "imgname",
    "img",
    "images",
    "relativepath",
    "relpath",
];
/// Columns that may name an image, and are used only if they do.
pub(crate) const ID_COLUMNS: &[&str] = &["imageid", "imgid", "fileid", "id", "idcode", "name", "imageurl", "url"];
/// Label columns that are preferred to any other.
pub(crate) const PRIMARY_LABEL_COLUMNS: &[&str] = &["label", "class"];
/// Names come before numbers, as in a table that has both.
pub(crate) const LABEL_COLUMNS: &[&str] = &[
    "labelname",
    "classname",
    "labels",
    "classes",
    "classlabel",
    "category",
    "categoryname",
    "choice",
    "tag",
    "tags",
    "target",
    "groundtruth",
    "diagnosis",
    "dx",
    "emotion",
    "breed",
    "species",
    "classid",
    "labelid",
    "categoryid",
    "classindex",
    "classidx",
    "labelindex",
    "labelidx",
];
/// Columns that are the labels only if the user chooses them. `Unnamed: 0` is the row index that pandas wrote.
pub(crate) const NON_LABEL_COLUMNS: &[&str] = &["fold", "kfold", "partition", "unnamed0", "index", "width", "height"];
/// Label columns whose cells may be lists, separated by spaces.
pub(crate) const LABEL_LIST_COLUMNS: &[&str] = &["labels", "tags", "classes"];
pub(crate) const GROUP_COLUMNS: &[&str] = &["group", "groupid"];
/// All but the first are used only if they contain a split's name.
pub(crate) const SPLIT_COLUMNS: &[&str] = &[
    "split",
    "subset",
    "set",
    "dataset",
    "datasplit",
    "splitname",
    "partition",
    "usage",
    "phase",
    "stage",
    "mode",
    "fold",
];
/// Boolean columns that mark the rows of the validation split.
pub(crate) const IS_VALIDATION_COLUMNS: &[&str] = &["isvalid", "isval", "isvalidation"];
/// Boolean columns that mark the rows of the test split.
pub(crate) const IS_TEST_COLUMNS: &[&str] = &["istest", "istesting"];
/// Boolean columns that mark the rows of the training split. The others are the test split.
pub(crate) const IS_TRAIN_COLUMNS: &[&str] = &["istrain", "istraining", "istrainingimage", "istrainingimg"];
/// A column with all of an image's values in each cell.
pub(crate) const PIXEL_LIST_COLUMNS: &[&str] = &["pixels", "pixel", "pixelvalues"];
/// What comes before the number in the name of a column with one pixel.
pub(crate) const PIXEL_PREFIXES: &[&str] = &["pixel", "pix", "px", "p", "x", "v", "f", "feature", "col", ""];

/// What may come before the name of a box's column, as in `Roi.X1`.
pub(crate) const BOX_PREFIXES: &[&str] = &["bbox", "box", "roi", "crop", "bndbox", "bb", ""];
/// The left, top, right and bottom of a box.
pub(crate) const CORNER_COLUMNS: &[[&str; 4]] = &[
    ["xmin", "ymin", "xmax", "ymax"],
    ["minx", "miny", "maxx", "maxy"],
    ["x0", "y0", "x1", "y1"],
    ["x1", "y1", "x2", "y2"],
    ["left", "top", "right", "bottom"],
    ["xtl", "ytl", "xbr", "ybr"],
];
pub(crate) const ORIGIN_COLUMNS: &[[&str; 2]] =
    &[["x", "y"], ["left", "top"], ["xmin", "ymin"], ["x0", "y0"], ["x1", "y1"]];
pub(crate) const CENTRE_COLUMNS: &[[&str; 2]] =
    &[["xcenter", "ycenter"], ["centerx", "centery"], ["xcentre", "ycentre"], ["cx", "cy"], ["xc", "yc"]];
/// `w` and `h` come first, since beside them `width` and `height` are the image's.
pub(crate) const EXTENT_COLUMNS: &[[&str; 2]] = &[["w", "h"], ["width", "height"], ["w", "height"], ["width", "h"]];
pub(crate) const IMAGE_SIZE_COLUMNS: &[[&str; 2]] =
    &[["imagewidth", "imageheight"], ["imgwidth", "imgheight"], ["width", "height"]];
/// Columns with a whole box in each cell, in an order that they do not state.
pub(crate) const BOX_LIST_COLUMNS: &[&str] = &["bbox", "box", "boxes", "bboxes"];
pub(crate) const EYE_COLUMNS: [&str; 4] = ["lefteyex", "lefteyey", "righteyex", "righteyey"];

// Cells and labels

pub(crate) const TRUE_VALUES: &[&str] = &["1", "1.0", "true", "yes"];
pub(crate) const FALSE_VALUES: &[&str] = &["0", "0.0", "false", "no"];
/// Labels that always mean "no label".
pub(crate) const UNLABELLED_NAMES: &[&str] = &["", "unlabelled", "unlabeled"];
/// What programs write for a missing value, spelt exactly. Each could also be a class.
pub(crate) const MISSING_VALUES: &[&str] =
    &["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "None", "?"];
/// Numbers that stand for a missing label, unless the other labels show that they are classes.
pub(crate) const MISSING_NUMBERS: &[&str] = &["-1", "-99", "-100", "-999", "-9999"];

// Arrays

pub(crate) const IMAGE_ARRAYS: &[&str] = &["images", "x", "fea", "faces", "image", "imgs", "img", "pixels", "data"];
pub(crate) const LABEL_ARRAYS: &[&str] = &["labels", "y", "gnd", "label", "targets", "target", "finelabels"];
pub(crate) const GROUP_ARRAYS: &[&str] = &["groups"];
pub(crate) const CLASS_ARRAYS: &[&str] = &["classes"];
