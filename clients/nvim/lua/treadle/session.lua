-- The session that the panel shows: its state, kept up from events, and finding it again.

local documents = require("treadle.documents")
local link = require("treadle.link")
local transcript = require("treadle.transcript")
local words = require("treadle.words")

local REPLAYED_RUNS = 20
local RELOAD_MS = 100
local NO_USAGE = { inputTokens = 0, outputTokens = 0, costUsd = 0 }

local M = {}

local live, resumed = false, false
local reloading = assert(vim.uv.new_timer())

local function reset(id)
  M.id, M.seq, M.questions, M.usage, M.run_usage = id, 0, {}, NO_USAGE, NO_USAGE
  M.running, M.model, M.mode, M.hint, M.gate = false, nil, nil, nil, nil
  live = false
  reloading:stop()
  transcript.clear()
end

local function changed()
  vim.api.nvim_exec_autocmds("User", { pattern = "TreadleStatus", modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

--- A total has a cost only if each part that used tokens has one.
local function sum(one, other)
  local function usd(usage)
    return words.given(usage.costUsd) or usage.inputTokens + usage.outputTokens == 0 and 0 or nil
  end
  return {
    inputTokens = one.inputTokens + other.inputTokens,
    outputTokens = one.outputTokens + other.outputTokens,
    costUsd = usd(one) and usd(other) and usd(one) + usd(other),
  }
end

--- The file that holds the id of this folder's session from one start of Neovim to the next.
local function note()
  return vim.fs.joinpath(vim.fn.stdpath("state"), "treadle", vim.fn.sha256(vim.fn.getcwd()))
end

local function remember()
  pcall(vim.fn.mkdir, vim.fs.dirname(note()), "p")
  pcall(vim.fn.writefile, { M.id }, note())
end

local function tell_if_hidden(message)
  if live and #vim.fn.win_findbuf(transcript.buffer()) == 0 then
    link.say(message .. " :Treadle shows it.")
  end
end

local updates = {
  ["run/started"] = function()
    M.running, M.run_usage, M.hint = true, NO_USAGE, nil
  end,
  ["run/earlyHint"] = function(event)
    M.hint, M.gate = words.hint(event.hint), event.gated and event.seq or nil
    return M.gate and tell_if_hidden("The run is paused.")
  end,
  ["turn/started"] = function()
    M.gate = nil
  end,
  ["turn/ended"] = function(event)
    M.run_usage, M.model, M.hint = sum(M.run_usage, event.usage), event.model, nil
  end,
  -- An edit's result names new errors only if the buffer is reloaded and checked before it ends.
  ["tool/started"] = function(event)
    M.gate = event.origin ~= "verify" and M.gate or nil
    if live and (event.name == "edit" or event.name == "write") then
      reloading:start(RELOAD_MS, RELOAD_MS, vim.schedule_wrap(documents.reload))
    end
  end,
  ["tool/ended"] = function()
    reloading:stop()
    return live and documents.reload()
  end,
  ["session/rewound"] = function()
    return live and documents.reload()
  end,
  ["permission/requested"] = function(event)
    table.insert(M.questions, event)
    tell_if_hidden("A question waits.")
  end,
  ["permission/resolved"] = function(event)
    M.questions = vim.tbl_filter(function(question)
      return question.permissionId ~= event.permissionId
    end, M.questions)
  end,
  ["run/ended"] = function(event)
    M.running, M.hint, M.gate = false, nil, nil
    M.usage, M.run_usage = sum(M.usage, event.outcome.usage), NO_USAGE
    tell_if_hidden(("The run ended: %s."):format(event.outcome.status))
  end,
  ["session/changed"] = function(event)
    M.model, M.mode = event.model or M.model, event.mode or M.mode
    if event.deleted then
      reset(nil)
      transcript.add("The session was deleted.", "TreadleWarning")
    end
  end,
}

for method in pairs(vim.tbl_extend("keep", updates, words.events)) do
  link.handlers[method] = function(_, event)
    if event.sessionId == M.id and event.seq > M.seq then
      M.seq = event.seq
      if words.events[method] then
        words.events[method](event)
      end
      if updates[method] then
        updates[method](event)
        return live and changed()
      end
    end
  end
end

--- Take the events that were missed, and then the daemon's word for the present state.
local function attach()
  local id = M.id
  local params = M.seq == 0 and { lastRuns = REPLAYED_RUNS } or { afterSeq = M.seq }
  params.sessionId, live = id, false
  local ok, attached = pcall(link.request, "session/attach", params)
  if M.id ~= id then
    return
  elseif not ok then
    if link.state == "on" then -- refused, so it is gone
      reset(nil)
    end
    error(attached, 0)
  end
  for _, question in ipairs(attached.pendingPermissions) do
    if
      not vim.iter(M.questions):any(function(shown)
        return shown.seq == question.seq
      end)
    then
      words.question(question)
    end
  end
  M.questions, M.usage = attached.pendingPermissions, attached.usage
  M.model, M.mode = words.given(attached.model), attached.mode
  M.gate = words.given(attached.gateSeq)
  M.running, live = words.given(attached.activeRunId) ~= nil, true
  changed()
end

link.on_change = function()
  reloading:stop()
  if link.state == "on" and M.id then
    link.task(attach)
  end
  changed()
end

-- The functions below run inside a task.

--- Show this session, or with nil an empty panel whose first prompt makes one.
function M.switch(id)
  local old = M.id
  link.connect()
  resumed = true
  reset(id)
  remember()
  changed()
  if old then
    link.request("session/detach", { sessionId = old })
  end
  if id then
    attach()
  end
end

--- Go back to the session that Neovim last showed in this folder, if it is still there.
function M.resume()
  link.connect()
  if not resumed then
    resumed = true
    local found, lines = pcall(vim.fn.readfile, note())
    if found and lines[1] then
      pcall(M.switch, lines[1])
    end
  end
end

--- The session's id. It makes one if need be.
function M.ensure()
  M.resume()
  if not M.id then
    M.switch(link.request("session/new", { cwd = vim.fn.getcwd() }).sessionId)
  end
  return M.id
end

function M.request(method, params)
  return link.request(method, vim.tbl_extend("error", { sessionId = M.ensure() }, params or {}))
end

function M.status()
  if link.state ~= "on" then
    return link.state == "off" and "not connected" or "connecting"
  end
  local usage = sum(M.usage, M.run_usage)
  local parts = { (M.questions[1] or M.gate) and "waiting" or M.running and "running" or "idle" }
  parts[#parts + 1] = M.hint
  parts[#parts + 1] = usage.inputTokens > 0 and words.cost(usage) or nil
  parts[#parts + 1] = M.mode ~= "standard" and M.mode or nil
  parts[#parts + 1] = M.model
  return table.concat(parts, " · ")
end

reset(nil)

return M
