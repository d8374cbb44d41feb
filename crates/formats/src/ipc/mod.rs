//! The Arrow IPC file format, also called Feather.

mod read;
mod write;

use arrow::datatypes::Schema;
use arrow::ipc::writer::StreamWriter;
use penstock_base::Result;

pub(crate) use read::IpcFile;
pub use write::WriteIpc;

const MAGIC: &[u8] = b"ARROW1";
/// What a message starts with, before the length of its header.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// The message with which a stream of these columns starts.
pub(crate) fn schema_message(schema: &Schema) -> Result<Vec<u8>> {
    Ok(std::mem::take(StreamWriter::try_new(Vec::new(), schema)?.get_mut()))
}
