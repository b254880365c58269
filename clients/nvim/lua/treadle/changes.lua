-- Keeps the daemon's copy of each buffer. Neovim's own way copies every line at each keystroke,
-- drifts from a buffer that has been emptied, and ends for good at a keystroke with no server.

local api = vim.api

local ENDINGS = { unix = "\n", dos = "\r\n", mac = "\r" }

local M = {}

--- By buffer: the client, the `uri` and `version`, how many lines the daemon `has`, and while a
--- change is unsent, how many at the `head` and `tail` are as they were.
local tracked = {}
--- One count for all, so that no edit to the text before a reload bears the present version.
local versions = 0

local function text(buf, first, last)
  local lines = api.nvim_buf_get_lines(buf, first, last, true)
  table.insert(lines, "")
  return table.concat(lines, ENDINGS[vim.bo[buf].fileformat])
end

local function next_version(buf, state)
  versions = versions + 1
  state.version, state.has = versions, api.nvim_buf_line_count(buf)
  state.head, state.tail = nil, nil
  return { uri = state.uri, version = versions }
end

local function tell(state, method)
  state.client:notify(method, { textDocument = { uri = state.uri } })
end

local function open(buf, state)
  local document = next_version(buf, state)
  document.languageId, document.text = vim.bo[buf].filetype, text(buf, 0, -1)
  state.client:notify("textDocument/didOpen", { textDocument = document })
end

local function send(buf, state)
  local count = api.nvim_buf_line_count(buf)
  local head = math.min(state.head, state.has, count)
  local tail = math.min(state.tail, state.has - head, count - head)
  local range = {
    start = { line = head, character = 0 },
    ["end"] = { line = state.has - tail, character = 0 },
  }
  state.client:notify("textDocument/didChange", {
    textDocument = next_version(buf, state),
    contentChanges = { { range = range, text = text(buf, head, count - tail) } },
  })
end

function M.flush()
  for buf, state in pairs(tracked) do
    if state.head then
      send(buf, state)
    end
  end
end

--- The buffer that holds this version of this document, if any still does.
function M.find(document)
  M.flush()
  for buf, state in pairs(tracked) do
    if state.uri == document.uri and state.version == document.version then
      return buf
    end
  end
end

function M.saved(buf)
  M.flush()
  if tracked[buf] then
    tell(tracked[buf], "textDocument/didSave")
  end
end

function M.close(buf)
  if tracked[buf] then
    tell(tracked[buf], "textDocument/didClose")
    tracked[buf] = nil
  end
end

function M.track(client, buf)
  if tracked[buf] and tracked[buf].client == client then
    return
  end
  local state = { client = client, uri = vim.uri_from_bufnr(buf) }
  tracked[buf] = state
  open(buf, state)
  api.nvim_buf_attach(buf, false, {
    on_lines = function(_, _, _, first, _, last)
      if tracked[buf] ~= state then
        return true
      elseif not state.head then
        vim.schedule(M.flush)
      end
      -- An emptied buffer gains a blank line that no event mentions.
      local count = api.nvim_buf_line_count(buf)
      state.head = math.min(state.head or first, first)
      state.tail = math.min(state.tail or count, count == 1 and 0 or math.max(count - last, 0))
    end,
    on_reload = function()
      if tracked[buf] == state then
        tell(state, "textDocument/didClose")
        open(buf, state)
      end
    end,
    on_detach = function()
      M.close(buf)
    end,
  })
end

return M
