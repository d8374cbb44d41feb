//! What every file sink writes through: one file, or a folder of parts.
//!
//! A format has an operator that turns rows into [pieces](piece) of bytes, in parallel, and a [`Framing`] that puts
//! them into a file. [`Destination::deliver`] joins the two.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use parking_lot::Mutex;
use penstock_base::{Cancel, Diagnostic, Result, batch, columns};
use penstock_plan::{Builder, Context, Sink, Staging, Stream};

/// A folder's next part is begun when one has reached this size.
const PART_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub struct Destination {
    path: PathBuf,
    /// The extension of the parts, if the path is a folder.
    part_extension: Option<String>,
    part_bytes: u64,
}

/// How a format makes a file out of pieces. For each file it gets `start`, any number of `append`s, and `end`.
pub trait Framing: Send + 'static {
    fn start(&mut self, _file: &mut OpenFile) -> Result<()> {
        Ok(())
    }

    /// A piece holds whole rows, so a new part may begin after any.
    fn append(&mut self, piece: &[u8], file: &mut OpenFile) -> Result<()> {
        file.write(piece)
    }

    fn end(&mut self, _file: &mut OpenFile) -> Result<()> {
        Ok(())
    }
}

impl Destination {
    /// A path that ends in `/` is a folder, whose parts get the `extension`, such as `csv.gz`.
    pub fn new(path: &str, extension: &str) -> Self {
        let part_extension = path.ends_with(std::path::is_separator).then(|| extension.to_owned());
        Self { path: PathBuf::from(path).components().collect(), part_extension, part_bytes: PART_BYTES }
    }

    pub fn with_part_bytes(self, part_bytes: u64) -> Self {
        Self { part_bytes, ..self }
    }

    /// Ends a stream of [pieces](piece) here. Without any, there is still one file.
    pub fn deliver(&self, builder: &mut Builder, pieces: &Stream, framing: impl Framing) {
        let state = Mutex::new(State { framing, file: None });
        builder.deliver(pieces, Arc::new(FileSink { destination: self.clone(), state }));
    }

    fn open(&self, staging: &dyn Staging, framing: &mut impl Framing) -> Result<OpenFile> {
        let writer = match &self.part_extension {
            Some(extension) => staging.part(&self.path, extension)?,
            None => staging.file(&self.path)?,
        };
        let mut file = OpenFile {
            writer: BufWriter::new(writer),
            path: self.path.clone(),
            position: 0,
            cancel: Cancel::default(),
        };
        framing.start(&mut file)?;
        Ok(file)
    }
}

/// The columns of a stream of pieces.
pub fn piece_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> =
        LazyLock::new(|| columns::schema([columns::field("bytes", DataType::LargeBinary)]));
    SCHEMA.clone()
}

/// Encoded rows as a batch of one value, without copying.
pub fn piece(bytes: Vec<u8>) -> Result<RecordBatch> {
    let offsets = OffsetBuffer::from_lengths([bytes.len()]);
    batch::new(&piece_schema(), vec![Arc::new(LargeBinaryArray::new(offsets, Buffer::from_vec(bytes), None))], 1)
}

/// The file, or the part, that is being written.
pub struct OpenFile {
    writer: BufWriter<Box<dyn Write + Send>>,
    path: PathBuf,
    position: u64,
    /// For a framing that does more than append.
    pub cancel: Cancel,
}

impl OpenFile {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.position += bytes.len() as u64;
        self.writer.write_all(bytes).map_err(|error| Diagnostic::io("write", &self.path, error))
    }

    /// How many bytes it has so far.
    pub fn position(&self) -> u64 {
        self.position
    }

    fn close(mut self, framing: &mut impl Framing) -> Result<()> {
        framing.end(&mut self)?;
        self.writer.flush().map_err(|error| Diagnostic::io("write", &self.path, error))
    }
}

struct FileSink<F> {
    destination: Destination,
    state: Mutex<State<F>>,
}

struct State<F> {
    framing: F,
    /// `None` after a part has been filled, so that the last part is never an empty one.
    file: Option<OpenFile>,
}

impl<F: Framing> Sink for FileSink<F> {
    fn describe(&self) -> String {
        let Destination { path, part_extension, .. } = &self.destination;
        let name = path.file_name().unwrap_or(path.as_os_str()).display();
        if part_extension.is_some() { format!("write parts in {name}/") } else { format!("write {name}") }
    }

    fn begin(&self, staging: &dyn Staging) -> Result<()> {
        if self.destination.part_extension.is_some() {
            staging.folder(&self.destination.path)?;
        }
        let State { framing, file } = &mut *self.state.lock();
        *file = Some(self.destination.open(staging, framing)?);
        Ok(())
    }

    fn accept(&self, pieces: RecordBatch, context: &Context) -> Result<()> {
        let State { framing, file } = &mut *self.state.lock();
        for piece in pieces.column(0).as_binary::<i64>().iter().flatten() {
            let mut open = file.take().map_or_else(|| self.destination.open(context.staging, framing), Ok)?;
            open.cancel = context.cancel.clone();
            framing.append(piece, &mut open)?;
            if self.destination.part_extension.is_some() && open.position >= self.destination.part_bytes {
                open.close(framing)?;
            } else {
                *file = Some(open);
            }
        }
        Ok(())
    }

    fn prepare(&self, _: &Context) -> Result<()> {
        let State { framing, file } = &mut *self.state.lock();
        file.take().map_or(Ok(()), |open| open.close(framing))
    }
}
