//! MySQL's and MariaDB's column types, and the statements that change a table.

use async_trait::async_trait;
use keylane_core::schema::{ColumnTypes, DraftColumn};
use keylane_core::sql::Row;
use keylane_core::value::data_type::DataType;

use super::DIALECT;
use super::shape::column_definition;
use crate::ddl::{AlteredTable, DdlSql};
use crate::error::{DbResult, Kind};
use crate::session::{LOCK_TIMEOUT, Session};

const MAX_NAME_CHARACTERS: usize = 64;
const MAX_PRECISION: u32 = 65;
const MAX_SCALE: u32 = 30;
const MAX_BINARY_BYTES: u32 = 255;

/// The most bytes of a character in `utf8mb4`.
const CHARACTER_BYTES: u32 = 4;

/// InnoDB's limit on the bytes of an index's columns.
const MAX_KEY_BYTES: u32 = 3_072;

/// The length of a key's column whose schema gives none, if there is room.
const OPEN_KEY_LENGTH: u32 = 512;

/// The bytes that each later column of a key is sure to get.
const MIN_KEY_SHARE: u32 = 256;

/// InnoDB's limit on the part of a row that stays in its page.
const MAX_PAGE_BYTES: u32 = 8_126;

/// A row may have 65,535 bytes. The rest of that, and of its page, is left for later columns.
const ROW_BUDGET: u32 = 56_000;
const PAGE_BUDGET: u32 = 7_000;

/// A column that may be longer than this can be stored outside the page.
const MAX_INLINE_BYTES: u32 = 255;

/// What such a column leaves in the page.
const POINTER_BYTES: u32 = 41;

/// The most bytes of a `DECIMAL`, and of any other number or a time.
const DECIMAL_BYTES: u32 = 30;
const NUMBER_BYTES: u32 = 8;

const INTEGERS: [(u8, &str); 5] =
    [(8, "tinyint"), (16, "smallint"), (24, "mediumint"), (32, "int"), (64, "bigint")];

pub(super) struct MysqlDdl;

impl ColumnTypes for MysqlDdl {
    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        match name {
            _ if name.chars().count() > MAX_NAME_CHARACTERS => Err("MySQL allows 64 characters in a name"),
            _ if name.ends_with(' ') => Err("MySQL allows no space at the end of a name"),
            _ if name.contains(|character| character > '\u{ffff}') => {
                Err("MySQL allows no character above U+FFFF in a name")
            }
            _ => Ok(()),
        }
    }

    fn sql_type(&self, wanted: DataType, columns: &[DraftColumn], index: usize) -> String {
        match wanted {
            DataType::Boolean => "tinyint(1)".into(),
            DataType::Integer { bits, is_unsigned } => {
                let (_, name) =
                    INTEGERS.into_iter().find(|(size, _)| *size >= bits).unwrap_or((64, "bigint"));
                format!("{name}{}", if is_unsigned { " unsigned" } else { "" })
            }
            DataType::Decimal {
                precision: Some(precision @ ..=MAX_PRECISION),
                scale: scale @ ..=MAX_SCALE,
            } => {
                format!("decimal({precision},{scale})")
            }
            // Only text keeps all digits of a larger decimal.
            DataType::Decimal { .. } => self.sql_type(DataType::TEXT, columns, index),
            DataType::ShortNumber | DataType::Number => format!("decimal({MAX_PRECISION},{MAX_SCALE})"),
            DataType::Float32 => "float".into(),
            DataType::Float64 => "double".into(),
            DataType::Text { length } => match granted(length, CHARACTER_BYTES, columns, index) {
                Some(length) => format!("varchar({length})"),
                None => "longtext".into(),
            },
            DataType::Bytes { length } => match granted(length, 1, columns, index) {
                Some(length) => format!("varbinary({length})"),
                None => "longblob".into(),
            },
            DataType::PaddedBytes { length } => match granted(Some(length), 1, columns, index) {
                Some(granted) if granted == length && length <= MAX_BINARY_BYTES => {
                    format!("binary({length})")
                }
                _ => self.sql_type(DataType::Bytes { length: Some(length) }, columns, index),
            },
            DataType::Json => "json".into(),
            DataType::Uuid => "varchar(36)".into(),
            DataType::Date => "date".into(),
            DataType::Time { precision, .. } => format!("time({})", precision.min(6)),
            DataType::Timestamp { precision, .. } => format!("datetime({})", precision.min(6)),
            DataType::Interval => "bigint".into(),
        }
    }

    fn capacity(&self, sql_type: &str) -> Option<DataType> {
        let length = match sql_type.get(..4).unwrap_or_default() {
            "tiny" => 0xFF,
            "medi" => 0xFF_FFFF,
            _ => 0xFFFF,
        };
        match sql_type {
            "tinyint(1)" => Some(DataType::Boolean),
            "tinytext" | "text" | "mediumtext" => Some(DataType::Text { length: Some(length) }),
            "tinyblob" | "blob" | "mediumblob" => Some(DataType::Bytes { length: Some(length) }),
            // As a DATETIME, a TIMESTAMP would read differently in other time zones.
            _ if sql_type.starts_with("timestamp") => None,
            _ => match sql_type.parse().ok()? {
                DataType::Bytes { length: Some(length) } if sql_type.starts_with("binary") => {
                    Some(DataType::PaddedBytes { length })
                }
                other => Some(other),
            },
        }
    }

    fn counts_bytes(&self, sql_type: &str) -> bool {
        sql_type.ends_with("text")
    }
}

/// The length of the `VARCHAR` or `VARBINARY` at `index`, whose items have `unit` bytes. `None` if it must be stored
/// outside the row. A key's column gets what room there is.
fn granted(length: Option<u32>, unit: u32, columns: &[DraftColumn], index: usize) -> Option<u32> {
    let others = || columns.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, column)| column);
    let bytes = length.map(|length| length.max(1).saturating_mul(unit));
    if columns[index].is_key {
        let (later, placed): (Vec<_>, Vec<_>) =
            others().filter(|column| column.is_key).partition(|column| column.sql_type.is_empty());
        let later = later.len() as u32;
        let room = MAX_KEY_BYTES.saturating_sub(placed.into_iter().map(row_bytes).sum());
        let share = (room / (later + 1) / unit).max(1);
        return Some(match bytes {
            Some(bytes) if bytes <= room.saturating_sub(later * MIN_KEY_SHARE) => bytes / unit,
            Some(_) => share,
            None => share.min(OPEN_KEY_LENGTH),
        });
    }
    let bytes = bytes.filter(|bytes| *bytes <= ROW_BUDGET)?;
    let in_row: u32 = others().map(row_bytes).sum();
    let in_page: u32 = others().map(|column| page_bytes(row_bytes(column))).sum();
    let fits_page = page_bytes(bytes) <= POINTER_BYTES || in_page + page_bytes(bytes) <= PAGE_BUDGET;
    (in_row + bytes <= ROW_BUDGET && fits_page).then_some(bytes / unit)
}

fn row_bytes(column: &DraftColumn) -> u32 {
    match column.capacity {
        Some(DataType::Text { length: Some(length) }) if column.sql_type.contains("char") => {
            length * CHARACTER_BYTES
        }
        Some(DataType::Bytes { length: Some(length) }) if column.sql_type.contains("binary") => length,
        Some(DataType::PaddedBytes { length }) => length,
        Some(DataType::Decimal { .. }) => DECIMAL_BYTES,
        None | Some(DataType::Text { .. } | DataType::Bytes { .. } | DataType::Json) => POINTER_BYTES,
        Some(_) => NUMBER_BYTES,
    }
}

fn page_bytes(row_bytes: u32) -> u32 {
    if row_bytes > MAX_INLINE_BYTES { POINTER_BYTES } else { row_bytes }
}

/// The bytes that MySQL reserves in the page for a column, or slightly fewer.
fn reserved_bytes(column: &DraftColumn) -> u32 {
    match column.capacity {
        Some(
            DataType::Text { .. } | DataType::Bytes { .. } | DataType::PaddedBytes { .. } | DataType::Json,
        ) => page_bytes(row_bytes(column)),
        Some(DataType::Decimal { precision: Some(digits), .. }) => (digits * 4).div_ceil(9),
        Some(DataType::Integer { bits, .. }) => u32::from(bits / 8),
        Some(DataType::Float64) => NUMBER_BYTES,
        Some(DataType::Float32 | DataType::Timestamp { .. }) => 4,
        _ => 1,
    }
}

#[async_trait]
impl DdlSql for MysqlDdl {
    async fn lock(&self, session: &mut Session) -> DbResult<()> {
        let sql = format!(
            "SELECT 1 FROM DUAL WHERE GET_LOCK(LEFT(CONCAT_WS('.', 'keylane_ddl', DATABASE()), 64), {}) = 1",
            LOCK_TIMEOUT.as_secs()
        );
        let taken = session.query_row(&sql, Row::new()).await?;
        taken.map(drop).ok_or_else(|| Kind::Locked.error("another instance is changing a table"))
    }

    fn table_names(&self) -> &'static str {
        "SELECT CAST(table_name AS CHAR) FROM information_schema.tables WHERE table_schema = COALESCE(?, DATABASE())"
    }

    /// The collations that end in `_bin` in both servers ignore trailing spaces.
    async fn byte_collation(&self, session: &mut Session) -> DbResult<&'static str> {
        let is_mariadb = session
            .query_row("SELECT 1 FROM DUAL WHERE VERSION() LIKE '%MariaDB%'", Row::new())
            .await?
            .is_some();
        Ok(if is_mariadb { " COLLATE utf8mb4_nopad_bin" } else { " COLLATE utf8mb4_0900_bin" })
    }

    fn table_options(&self) -> &'static str {
        " ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4"
    }

    /// In strict mode, MySQL refuses a table if its largest possible row would not fit a page. Without it, only such a
    /// row is refused. The setting needs a privilege, so no other table gets it.
    fn preparation(&self, columns: &[DraftColumn]) -> Option<&'static str> {
        let is_wide = columns.iter().map(reserved_bytes).sum::<u32>() > MAX_PAGE_BYTES;
        is_wide.then_some("SET SESSION innodb_strict_mode = OFF")
    }

    /// `MODIFY` replaces a column's whole definition, so all that follows the type is repeated.
    fn alter(&self, table: &AlteredTable<'_>) -> Result<Vec<String>, String> {
        let modify = |(column, from): &(&DraftColumn, &str)| {
            let name = DIALECT.quoted(&column.name);
            let rest = column_definition(table.definition, &name).and_then(|line| line.strip_prefix(from));
            let rest =
                rest.ok_or_else(|| format!("the definition of {}.{name} can't be read", table.table))?;
            Ok(format!("MODIFY COLUMN {name} {}{}", column.sql_type, rest.trim_end_matches(',')))
        };
        let modified: Vec<String> = table.widened.iter().map(modify).collect::<Result<_, String>>()?;
        Ok(vec![table.alter_table(modified)])
    }
}
