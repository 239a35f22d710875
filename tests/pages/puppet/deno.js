import * as webccl from "../../../www/pkg/webccl.js";
import { obey } from "./puppet.js";

await obey(webccl, Deno.env.get("WEBCCL_URL"), "Deno");
