-- Lets `srun --cpu-bind=` take affinityd's specs. Put it beside slurm.conf on the hosts where srun
-- runs, and set CliFilterPlugins=lua. A site with a filter of its own can call ours from it:
--   local affinity = dofile("/etc/slurm/affinity_filter.lua")   -- a copy; before its functions
--   affinity.rewrite(options)                                   -- in its pre_submit

local OUR_WORDS = {
    machine = true, abstract = true, relative = true, relative_core = true, auto = true,
    fence = true, repair = true, observe = true, mem_local = true, strict = true,
    one_gpu = true, omp = true, no_env = true, off = true, ranks = true,
    near = true, nic = true, mem_prefer = true,
}

-- Slurm takes lists of machine CPUs on any share of a node, but NUMA lists only on a whole one.
local function is_ours(spec)
    spec = spec:lower()
    for word in spec:gmatch("[^,;+%s]+") do
        if OUR_WORDS[word] or word:find("^%a+_?ldom") then return true end
    end
    return spec:find("+", 1, true) ~= nil or spec:find("%d%-%d") ~= nil
end

-- The filter cannot set a variable, but --export can. A comma would end the value there.
local function with_request(export, spec)
    -- Under ALL, a variable that the user already has would beat the one that we name.
    local name = os.getenv("SLURM_AFFINITY_BIND") and "SLURM_AFFINITY_OPTION" or "SLURM_AFFINITY_BIND"
    local request = name .. "=" .. spec:gsub("%s", ""):gsub("[,;]", "+")
    if export == nil or export == "" then return "ALL," .. request end
    -- NONE drops all that follows it, and a list without ALL exports nothing else either.
    if export:upper() == "NONE" or export:upper() == "NIL" then return request end
    return export .. "," .. request
end

local function rewrite(options)
    if options["type"] ~= "srun" then return end
    local spec = options["cpu-bind"]
    if spec == nil or not is_ours(spec) then return end
    options["export"] = with_request(options["export"], spec)
    options["cpu-bind"] = "none"
end

function slurm_cli_setup_defaults() return slurm.SUCCESS end

function slurm_cli_pre_submit(options)
    rewrite(options)
    return slurm.SUCCESS
end

function slurm_cli_post_submit() return slurm.SUCCESS end

return { rewrite = rewrite }
