-- Reports a buffer's changes as whole lines. Neovim's own way copies every line at each keystroke,
-- and drifts from the buffer once that has been emptied.

local api = vim.api

local ENDINGS = { unix = "\n", dos = "\r\n", mac = "\r" }

local M = {}

--- By buffer: the client, how many lines the daemon `has`, and while a change is unsent, how many
--- at the `head` and `tail` are as they were.
local tracked = {}

local function send(buf)
  local state = tracked[buf]
  if not (state and state.head) then
    return
  end
  local count = api.nvim_buf_line_count(buf)
  local head = math.min(state.head, state.has, count)
  local tail = math.min(state.tail, state.has - head, count - head)
  local lines = api.nvim_buf_get_lines(buf, head, count - tail, true)
  table.insert(lines, "")
  local change = {
    range = {
      start = { line = head, character = 0 },
      ["end"] = { line = state.has - tail, character = 0 },
    },
    text = table.concat(lines, ENDINGS[vim.bo[buf].fileformat]),
  }
  state.has, state.head, state.tail = count, nil, nil
  state.client:notify("textDocument/didChange", {
    textDocument = { uri = vim.uri_from_bufnr(buf), version = vim.lsp.util.buf_versions[buf] },
    contentChanges = { change },
  })
end

function M.flush()
  for buf in pairs(tracked) do
    send(buf)
  end
end

--- Call this just as the client opens the buffer.
function M.track(client, buf)
  local state = { client = client, has = api.nvim_buf_line_count(buf) }
  tracked[buf] = state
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
    -- The client opens it again under the same version, which an edit to the old text could bear.
    on_reload = function()
      state.has = api.nvim_buf_line_count(buf)
      state.head, state.tail = 0, state.has
      vim.lsp.util.buf_versions[buf] = api.nvim_buf_get_changedtick(buf)
      vim.schedule(M.flush)
    end,
    on_detach = function()
      tracked[buf] = nil
    end,
  })
end

return M
