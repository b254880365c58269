-- How each event reads in the transcript.

local transcript = require("treadle.transcript")

local MAX_DIFF_LINES = 40
local MAX_RESULT_LINES = 3
local MAX_FILES = 10

local M = {}

local DIFF_STYLES = { ["+"] = "TreadleAdded", ["-"] = "TreadleRemoved", ["@"] = "TreadleDim" }
local DECISIONS =
  { ["allow-once"] = "Allowed", ["allow-always"] = "Always allowed", deny = "Denied" }

--- JSON's null is truthy in Lua.
function M.given(value)
  return value ~= vim.NIL and value or nil
end

function M.one_line(text)
  return (text:gsub("\n", "␊"))
end

function M.cost(usage)
  local usd, tokens = M.given(usage.costUsd), usage.inputTokens + usage.outputTokens
  if usd then
    return (usd > 0 and usd < 0.1 and "$%.4f" or "$%.2f"):format(usd)
  end
  return tokens < 1000 and tokens .. " tokens" or ("%.1fk tokens"):format(tokens / 1000)
end

function M.hint(hint)
  local estimate, candidate = hint.estimate, hint.candidate
  if estimate then
    return "estimate " .. M.cost(vim.tbl_extend("force", estimate, { outputTokens = 0 }))
  elseif candidate then
    return ("checking +%d -%d"):format(candidate.additions, candidate.deletions)
  end
  return hint.reason
end

local function prompt(event)
  local parts = type(event.prompt) == "string" and { event.prompt }
    or vim.tbl_map(function(block)
      local name = block.resource and vim.uri_decode(vim.fs.basename(block.resource.uri))
      return block.text or ("[%s]"):format(name or block.name or block.type)
    end, event.prompt)
  transcript.add("> " .. table.concat(parts, "\n"):gsub("\n", "\n  "), "TreadlePrompt", true)
end

local function stream(event)
  local key = ("%s %d %s"):format(event.runId, event.index, event.kind)
  return key, event.delta or event.text, event.kind == "reasoning" and "TreadleDim" or nil
end

local function show_change(change)
  local hunks = vim.text.diff(M.given(change.oldText) or "", change.newText, { ctxlen = 2 })
  local count = 0
  for line in vim.gsplit(hunks, "\r?\n", { trimempty = true }) do
    count = count + 1
    if count > MAX_DIFF_LINES then
      return transcript.add("  … gd shows the whole change", "TreadleWarning")
    end
    transcript.add("  " .. line, DIFF_STYLES[line:sub(1, 1)] or "TreadlePlain")
  end
end

--- All that would be approved.
function M.question(event)
  transcript.add("? " .. M.one_line(event.title), "TreadleWarning", true)
  for _, change in ipairs(event.changes or {}) do
    show_change(change)
  end
  for name, value in vim.spairs(event.changes and {} or event.arguments) do
    local text = type(value) == "string" and value or vim.json.encode(value)
    if text:find("\n") or not vim.endswith(event.title, " " .. text) then
      local line = ("  %s: %s"):format(M.one_line(name), (text:gsub("\n", "\n  │ ")))
      transcript.add(line, "TreadlePlain")
    end
  end
  if event.rule ~= "" then
    transcript.add("  “Always” would allow " .. M.one_line(event.rule), "TreadleDim")
  end
end

M.events = {
  ["run/started"] = prompt,
  ["run/steered"] = prompt,
  ["permission/requested"] = M.question,

  ["run/earlyHint"] = function(event)
    if event.gated then
      transcript.add("? Paused at a gate: " .. M.hint(event.hint), "TreadleWarning", true)
    end
  end,

  ["message/update"] = function(event)
    transcript.stream(stream(event))
  end,

  ["message/replaced"] = function(event)
    transcript.replace(stream(event))
  end,

  ["tool/started"] = function(event)
    local title = M.one_line(event.title ~= "" and event.title or event.name)
    transcript.add("• " .. title, "TreadleTool", transcript.streaming())
  end,

  -- The end of a command's output is where it says how it went.
  ["tool/ended"] = function(event)
    local result = event.result
    local text = vim.trim((result.content[1] or {}).text or "")
    if text ~= "" and (result.isError or event.name == "bash") then
      local lines = vim.split(text:gsub("\27%[[%d;]*[mK]", ""), "\r?\n")
      for index = math.max(#lines - MAX_RESULT_LINES + 1, 1), #lines do
        local style = result.isError and index == #lines and "TreadleError" or "TreadleDim"
        transcript.add("  │ " .. vim.fn.strcharpart(lines[index]:gsub("%z", " "), 0, 300), style)
      end
    end
  end,

  ["permission/resolved"] = function(event)
    transcript.add("  " .. DECISIONS[event.decision], "TreadleDim")
  end,

  ["session/notice"] = function(event)
    transcript.add(event.message, event.level == "info" and "TreadleDim" or "TreadleWarning")
  end,

  ["session/rewound"] = function(event)
    local files = M.one_line(table.concat(event.restored, ", "))
    transcript.add(
      "Undone." .. (files == "" and "" or " Restored " .. files),
      "TreadleWarning",
      true
    )
  end,

  ["run/ended"] = function(event)
    local outcome = event.outcome
    local parts = { outcome.status .. (outcome.reason and (" (%s)"):format(outcome.reason) or "") }
    if #outcome.changedFiles > 0 then
      local files = table.concat(vim.list_slice(outcome.changedFiles, 1, MAX_FILES), ", ")
      local more = #outcome.changedFiles > MAX_FILES and ", …" or ""
      table.insert(parts, "changed " .. M.one_line(files) .. more)
    end
    table.insert(parts, M.cost(outcome.usage))
    local fine = outcome.status == "success" or outcome.status == "cancelled"
    local style = fine and "TreadleDim" or "TreadleError"
    transcript.add(table.concat(parts, " · "), style, true)
    for _, field in ipairs(fine and {} or { "message", "suggestedAction" }) do
      if outcome[field] then
        transcript.add(outcome[field], style)
      end
    end
  end,
}

return M
