-- The conversation's buffer. Text is added a frame at a time, at a cost that does not grow.

local api = vim.api

local FRAME_MS = 16
--- Neovim lays out a whole line to draw its end, so a longer one is broken.
local MAX_LINE = 2000
local WELCOME = "Type below, or see :help treadle"

local M = {}

local marks = api.nvim_create_namespace("treadle.transcript")
local welcome = api.nvim_create_namespace("treadle.welcome")
local buf
--- Each block starts on a line of its own: { key, style, parts }. Once it is in the buffer, it
--- has its `row`, the count of parts `drawn`, and the place that it comes `after`.
local blocks = {}
local first_unfinished, due = 1, false

local function width(row)
  return api.nvim_buf_get_offset(buf, row + 1) - api.nvim_buf_get_offset(buf, row) - 1
end

--- Add `line` to `lines`, broken after a space where there is one. The first piece has `room`.
local function fold(lines, line, room)
  local from = 1
  while #line - from >= room do
    local piece = line:sub(from, from + room - 1)
    local whole_characters = room + vim.str_utf_start(line:sub(from, from + room + 3), room + 1)
    local size = piece:match("^.*() ") or room < MAX_LINE and 0 or whole_characters
    table.insert(lines, piece:sub(1, size))
    from, room = from + size, MAX_LINE
  end
  table.insert(lines, line:sub(from))
end

local function append(text)
  local row, lines = api.nvim_buf_line_count(buf) - 1, {}
  for line in vim.gsplit(text:gsub("\r\n", "\n"), "\n", { plain = true }) do
    fold(lines, line, MAX_LINE - (#lines == 0 and width(row) or 0))
  end
  api.nvim_buf_set_text(buf, row, -1, row, -1, lines)
  return row + #lines - 1
end

local function draw(block, is_first)
  if not block.row then
    local row = api.nvim_buf_line_count(buf) - 1
    local gap = (width(row) == 0 and "" or "\n") .. (block.spaced and "\n" or "")
    block.after = { row, width(row) }
    block.row, block.drawn = append(is_first and "" or gap), 0
  end
  local last = append(table.concat(block.parts, "", block.drawn + 1))
  block.drawn = #block.parts
  if block.style then
    local mark = { id = block.mark, end_row = last, end_col = width(last), hl_group = block.style }
    block.mark = api.nvim_buf_set_extmark(buf, marks, block.row, 0, mark)
  end
end

local function flush()
  due = false
  if not (buf and api.nvim_buf_is_loaded(buf)) then
    return
  end
  -- A window follows the text unless the user is reading further up in it.
  local following = vim.tbl_filter(function(win)
    local at_end = api.nvim_win_get_cursor(win)[1] == api.nvim_buf_line_count(buf)
    return at_end
      or vim.fn.line("w$", win) == api.nvim_buf_line_count(buf)
        and win ~= api.nvim_get_current_win()
  end, vim.fn.win_findbuf(buf))
  api.nvim_buf_clear_namespace(buf, welcome, 0, 1)
  vim.bo[buf].modifiable = true
  for index = first_unfinished, #blocks do
    draw(blocks[index], index == 1)
  end
  vim.bo[buf].modifiable = false
  if #blocks == 0 then
    api.nvim_buf_set_extmark(buf, welcome, 0, 0, { virt_text = { { WELCOME, "TreadleDim" } } })
  end
  first_unfinished = math.max(#blocks, 1)
  for _, win in ipairs(following) do
    M.scroll(win)
  end
end

local function flush_soon()
  if not due then
    due = true
    vim.defer_fn(flush, FRAME_MS)
  end
end

--- Take this block and all after it out of the buffer, for the next flush to draw.
local function erase(first)
  local after = first == 1 and { 0, 0 } or blocks[first].row and blocks[first].after
  local loaded = buf and api.nvim_buf_is_loaded(buf)
  for index = first, #blocks do
    if loaded and blocks[index].mark then
      api.nvim_buf_del_extmark(buf, marks, blocks[index].mark)
    end
    blocks[index].row, blocks[index].mark = nil, nil
  end
  first_unfinished = math.min(first_unfinished, first)
  if loaded and after then
    vim.bo[buf].modifiable = true
    api.nvim_buf_set_text(buf, after[1], after[2], -1, -1, {})
  end
end

function M.scroll(win)
  api.nvim_win_set_cursor(win, { api.nvim_buf_line_count(buf), vim.v.maxcol - 1 })
end

function M.buffer()
  if not (buf and api.nvim_buf_is_loaded(buf)) then
    buf = api.nvim_create_buf(false, true)
    pcall(api.nvim_buf_set_name, buf, "treadle://chat")
    vim.bo[buf].undolevels = -1
    vim.bo[buf].filetype = "treadle"
    erase(1)
    flush()
  end
  return buf
end

--- Add a block. `spaced` puts a blank line before it.
function M.add(text, style, spaced)
  blocks[#blocks + 1] = { style = style, parts = { text }, spaced = spaced }
  flush_soon()
end

--- Add to the stream that `key` names.
function M.stream(key, delta, style)
  local last = blocks[#blocks]
  if last and last.key == key then
    last.parts[#last.parts + 1] = delta
    flush_soon()
  else
    M.add(delta, style, true)
    blocks[#blocks].key = key
  end
end

--- All of the stream that `key` names is now `text`.
function M.replace(key, text, style)
  local place = #blocks + 1
  for index = #blocks, 1, -1 do
    if blocks[index].key == key then
      erase(index)
      table.remove(blocks, index)
      place = index
    end
  end
  if text ~= "" then
    table.insert(blocks, place, { key = key, style = style, parts = { text }, spaced = true })
  end
  flush()
end

--- Whether the last block is part of a stream.
function M.streaming()
  return #blocks > 0 and blocks[#blocks].key ~= nil
end

function M.clear()
  erase(1)
  blocks = {}
  flush()
end

return M
