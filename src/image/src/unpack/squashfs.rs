//! Unpacks a SquashFS file system into the process's root.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use backhand::compression::{CompressionAction, Compressor};
use backhand::kind::Kind;
use backhand::{
    BackhandError, FilesystemCompressor, FilesystemReader, InnerNode, MAX_BLOCK_SIZE, Node, SquashfsFileReader,
    SuperBlock,
};

/// Where a file's content is, with its mode and time. Files that agree in these become hard links.
type Identity = (u64, usize, u32, usize, u16, u32);

pub fn unpack(file: File, offset: u64) -> Result<()> {
    let image =
        FilesystemReader::from_reader_with_offset_and_kind(BufReader::new(file), offset, Kind::new_v4(&Decompressors))?;
    let mut written = HashMap::new();
    for node in image.files().filter(|node| node.fullpath.parent().is_some()) {
        add(&image, node, &mut written).with_context(|| format!("cannot write {}", node.fullpath.display()))?;
    }
    Ok(())
}

fn add<'a>(
    image: &FilesystemReader,
    Node { fullpath: path, header, inner }: &'a Node<SquashfsFileReader>,
    written: &mut HashMap<Identity, &'a Path>,
) -> Result<()> {
    let mode = Permissions::from_mode(u32::from(header.permissions) & 0o1777);
    match inner {
        InnerNode::Dir(_) => fs::create_dir(path).and_then(|()| fs::set_permissions(path, mode))?,
        InnerNode::Symlink(link) => symlink(&link.link, path)?,
        InnerNode::File(file) => {
            let identity = (
                file.blocks_start(),
                file.frag_index(),
                file.block_offset(),
                file.file_len(),
                header.permissions,
                header.mtime,
            );
            // A sparse file may take no room, and so begin where another does.
            let is_distinct = file.file_len() > 0 && file.sparse() == 0;
            if is_distinct && written.get(&identity).is_some_and(|first| fs::hard_link(first, path).is_ok()) {
                return Ok(());
            }
            let mut copy = File::create_new(path)?;
            io::copy(&mut image.file(file).reader_checked()?, &mut copy)?;
            copy.set_permissions(mode)?;
            // Python's compiled files are valid only for sources of the same time.
            copy.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(header.mtime.into()))?;
            written.extend(is_distinct.then_some((identity, path.as_path())));
        }
        // A container has its pod's devices.
        InnerNode::CharacterDevice(_) | InnerNode::BlockDevice(_) | InnerNode::NamedPipe | InnerNode::Socket => {}
    }
    Ok(())
}

struct Decompressors;

impl CompressionAction for Decompressors {
    type Error = BackhandError;
    type Compressor = Compressor;
    type FilesystemCompressor = FilesystemCompressor;
    type SuperBlock = SuperBlock;

    fn decompress(&self, bytes: &[u8], out: &mut Vec<u8>, compressor: Compressor) -> Result<(), BackhandError> {
        Ok(decompress(bytes, out, compressor)?)
    }

    fn compress(&self, _: &[u8], _: FilesystemCompressor, _: u32) -> Result<Vec<u8>, BackhandError> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }
}

fn decompress(bytes: &[u8], out: &mut Vec<u8>, compressor: Compressor) -> io::Result<()> {
    let mut stream: Box<dyn Read> = match compressor {
        Compressor::Uncompressed => Box::new(bytes),
        Compressor::Gzip => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        Compressor::Xz => Box::new(lzma_rust2::XzReader::new(bytes, false)),
        Compressor::Zstd => Box::new(zstd::Decoder::with_buffer(bytes)?),
        Compressor::Lzo | Compressor::Lz4 => {
            // These do not say how long a block is.
            let mut block = vec![0; MAX_BLOCK_SIZE as usize];
            let length = match compressor {
                Compressor::Lzo => lzokay::decompress::decompress(bytes, &mut block).map_err(io::Error::other)?,
                _ => lz4_flex::block::decompress_into(bytes, &mut block).map_err(io::Error::other)?,
            };
            out.extend(&block[..length]);
            return Ok(());
        }
        Compressor::Lzma => return Err(io::Error::other("it is compressed with LZMA; make it again with zstd")),
    };
    stream.by_ref().take(MAX_BLOCK_SIZE.into()).read_to_end(out).map(drop)
}
